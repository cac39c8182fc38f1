"""How the records of `vct107 bench forgetting` are scored, ranked and reported."""

from vct107_bench.results.protocols import Protocol, Term
from vct107_bench.studies.shared.words import TRAINING

# Up to version 3, forgetting was the fall from a task's best accuracy, which noise alone makes positive.
TASK_SEQUENCE = Protocol(
    "task-sequence",
    version=4,
    study="forgetting",
    ranked=False,
    report="vct107_bench.studies.forgetting.report:report",
    title="forgetting in a sequence of tasks",
    about="A network learns tasks one after another, with and without a remedy against forgetting.",
    terms={
        "old_tasks": Term("old tasks", "The accuracy at the end on the tasks before the last."),
        "new_tasks": Term("new tasks", "The accuracy on each task after the first, once it is learned."),
        "forgetting": Term("forgetting", "The mean fall in accuracy on the old tasks.", "points"),
    },
    explained={
        "plain": "No remedy.",
        "frozen": "The first stages of the network stay fixed after the first task.",
        "l2": "A penalty on moving away from the old weights.",
        "ewc": "Elastic weight consolidation: that penalty, weighted by what mattered to the old tasks.",
        "replay": "Some old images are kept, and mixed into each batch.",
        "remind": "REMIND, which replays compressed features instead of images.",
    },
)
TASK_SIMILARITY = Protocol(
    "task-similarity",
    version=2,
    study="forgetting",
    ranked=False,
    report="vct107_bench.studies.forgetting.report:report_similarity",
    title="forgetting and the similarity of tasks",
    about="A network learns one task and then another. Forgetting is the fall in its accuracy on the first.",
)
GENERATIONS = Protocol(
    "generations",
    version=2,
    study="forgetting",
    report="vct107_bench.studies.forgetting.report:report_generations",
    title="forgetting on purpose",
    about="A network trains on one task several times over, and some of its weights are reset in between.",
    explained={
        "long": "One training of as many steps.",
        "one-generation": "The first training alone.",
        "restarts": "Several trainings, with nothing reset.",
        "later-layers": "The later layers are reset between trainings.",
        "evolution": "A fifth of the channels is reset between trainings.",
        **TRAINING,
    },
)

PROTOCOLS = (TASK_SEQUENCE, TASK_SIMILARITY, GENERATIONS)
