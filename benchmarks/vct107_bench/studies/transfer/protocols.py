"""How the records of `vct107 bench transfer` are scored, ranked and reported."""

from vct107_bench.results.protocols import Protocol
from vct107_bench.studies.shared.words import TRAINING

COMPACT_TRANSFER = Protocol(
    "compact-transfer",
    version=2,
    study="transfer",
    across_datasets=True,
    report="vct107_bench.studies.transfer.report:report",
    title="transfer from pretraining",
    about="A network is pretrained on other images (upstream), and then learns a task (downstream).",
    explained={
        "probe": "Only a last layer is trained, on the fixed pretrained network.",
        "fine-tune": "The whole pretrained network is trained further.",
        "scratch": "The network is trained from random weights.",
        "shots": "The training images of each class.",
        **TRAINING,
    },
)

PROTOCOLS = (COMPACT_TRANSFER,)
