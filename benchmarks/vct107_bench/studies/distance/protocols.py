"""How the records of `vct107 bench distance` are scored, ranked and reported."""

from vct107_bench.results.protocols import Protocol
from vct107_bench.studies.shared.words import DISTANCES

TASK_DISTANCE = Protocol(
    "task-distance",
    version=1,
    study="distance",
    ranked=False,
    across_datasets=True,
    report="vct107_bench.studies.distance.report:report",
    title="distances between tasks",
    about="A source is a task to learn first, and a target is the task that matters. A useful distance is "
    "short where the source helps the target.",
    explained={
        "coupled": "How far a network's predictions move while matched images blend from source to target.",
        "uncoupled": "The same, while a growing share of whole images comes from the target.",
        "otdd": "The optimal transport distance between two labelled datasets.",
        "gain": "The points of accuracy on the target after learning the source, less that from scratch.",
        **DISTANCES,
    },
)

PROTOCOLS = (TASK_DISTANCE,)
