"""The claims of the lecture's part 2. Each is a direction that it states in general."""

import math

from experiments.claims import BELOW_ZERO, NO_DIFFERENCE, Claim
from vct107_bench.results.blocks import hundredths

CLAIMS = (
    Claim(
        text="Learning a second task makes a network forget the first.",
        evidence={"Points forgotten": "0 frozen/forgotten"},
    ),
    Claim(
        text="Freezing the lowest layers has little effect on the second task.",
        evidence={"Change in its accuracy with the first stage frozen": "1 frozen/gain on second"},
        expected=NO_DIFFERENCE,
    ),
    Claim(
        text="The higher layers cause more of the forgetting than the lower ones.",
        evidence={
            "Points saved by also freezing the upper two stages, less those saved by the lower two": (
                "saved by upper less lower"
            )
        },
    ),
    Claim(
        text="Low layers keep their representation of the first task better than high layers.",
        evidence={"CKA across the second task, first less last stage": "cka/first less last"},
        show=hundredths,
    ),
    Claim(
        text="In high layers, the first task's subspace ends nearer the second task's than its old self.",
        evidence={"The first similarity less the second, in the last stage": "erasure"},
        show=hundredths,
    ),
    Claim(
        text="Low layers are reused: there, all three comparisons of the tasks' subspaces show a high "
        "similarity.",
        evidence={
            "In the first stage, task 1 before and after": "before_with_after/stage 1",
            "Task 1 before, and task 2": "before_with_second/stage 1",
            "Task 1 after, and task 2": "after_with_second/stage 1",
        },
        expected=(0.5, math.inf),  # The lecture gives no figure. This is more overlap than not.
        show=hundredths,
    ),
    Claim(
        text="Remedies against forgetting stabilise the high layers.",
        evidence={"Rise of the last stage's CKA with EWC": "cka/ewc", "With replay": "cka/replay"},
        show=hundredths,
    ),
    Claim(
        text="EWC does better than a plain L2 penalty on the old and the new task together.",
        evidence={"Its lead in points": "ewc less l2"},
    ),
    Claim(
        text="EWC reuses the features of high layers, so it leaves the two tasks' subspaces more alike than "
        "replay does.",
        evidence={
            "EWC less replay in the last stage, for task 1 afterwards": "after_with_second/ewc less replay",
            "For task 1 before": "before_with_second/ewc less replay",
        },
        show=hundredths,
    ),
    Claim(
        text="Replay moves the two tasks towards orthogonal subspaces in high layers.",
        evidence={"Change in their similarity in the last stage": "after_with_second/replay"},
        expected=BELOW_ZERO,
        show=hundredths,
    ),
    Claim(
        text="REMIND lessens forgetting, with a single pass over the new task.",
        evidence={"Its gain on the first task, in points": "remind/gain on first"},
    ),
    Claim(
        text="A task is forgotten less when the next task is similar to it.",
        evidence={"Correlation of forgetting with similarity": "tasks/correlation"},
        expected=BELOW_ZERO,
        show=hundredths,
    ),
    Claim(
        text="Within a task, the classes that resemble the next task are forgotten more.",
        evidence={"Correlation of forgetting with nearness": "classes/correlation"},
        show=hundredths,
    ),
    Claim(
        text="Forgetting is worst when the two tasks are of intermediate similarity.",
        evidence={
            "Points forgotten after an even blend, less after the first task's own images": (
                "even blend less 0%"
            ),
            "Less after the second task's": "even blend less 100%",
        },
    ),
    # With half of the weights redrawn, a network this small is left guessing, which shows nothing.
    Claim(
        text="Damaging a network's weights hurts hard examples more than easy ones.",
        evidence={
            "Their extra loss in points, with a tenth redrawn": "KE-style, 10% redrawn/extra loss",
            "With pruning and rewinding": "IMP-style, 30% kept/extra loss",
        },
    ),
    Claim(
        text="Later-layer forgetting beats both one long training and knowledge evolution.",
        evidence={
            "Its lead on the long training, in points": "later-layers/gain",
            "On knowledge evolution": "later-layers less evolution",
        },
    ),
)
