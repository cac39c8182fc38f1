"""How the records of `vct107 bench curriculum` are scored, ranked and reported."""

from vct107_bench.results.protocols import Protocol
from vct107_bench.studies.shared.words import TRAINING

EXAMPLE_ORDER = Protocol(
    "example-order",
    version=1,
    study="curriculum",
    report="vct107_bench.studies.curriculum.report:report_examples",
    title="the order of examples",
    about="The same network trains for as many steps, with its examples in different orders.",
    explained={
        "plain": "All examples from the start.",
        "curriculum": "The easiest examples first, and more at each stage.",
        "reversed": "The hardest examples first.",
        "random": "A growing share of the examples, drawn at random.",
        "score": "What judges how hard an example is.",
        **TRAINING,
    },
)
TASK_ORDER = Protocol(
    "task-order",
    version=1,
    study="curriculum",
    report="vct107_bench.studies.curriculum.report:report_tasks",
    title="the order of tasks",
    about='A network learns other tasks before a few images of its target. "a > b" means a, and then b.',
    explained={"target alone": "All steps are spent on the target.", **TRAINING},
)
TASK_PATH = Protocol(
    "task-path",
    version=1,
    study="curriculum",
    report="vct107_bench.studies.curriculum.report:report_path",
    title="paths between two tasks",
    about="A network that knows a source task is led to the target in different ways, in as many steps.",
    explained={
        "direct": "It trains on the target at once.",
        "mixture": "A growing share of its images comes from the target.",
        "coupled": "It trains on blends of matched images, which move from the source to the target.",
        **TRAINING,
    },
)

PROTOCOLS = (EXAMPLE_ORDER, TASK_ORDER, TASK_PATH)
