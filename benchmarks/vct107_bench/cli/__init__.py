"""The commands that this package adds to `vct107`. Each imports its work when it runs."""

from vct107_bench.cli.audit import audit
from vct107_bench.cli.demo import demo
from vct107_bench.cli.finetune import finetune
from vct107_bench.cli.hardware import hw
from vct107_bench.cli.models import export, fit, monitor, predict
from vct107_bench.cli.results import leaderboard, score
from vct107_bench.cli.studies import bench

__all__ = [
    "audit",
    "bench",
    "demo",
    "export",
    "finetune",
    "fit",
    "hw",
    "leaderboard",
    "monitor",
    "predict",
    "score",
]
