"""The studies. Each `vct107 bench` command has a folder of its name, and a line in `registry.py`.

A folder has the study's options in `config.py`, its work in `run.py`, and its scoring and report in
`protocols.py` and `report.py`. The names here are those that a study in another package needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vct107_bench.results.protocols import Protocol, Term
    from vct107_bench.studies.options import Option, RunOptions, StudyConfig
    from vct107_bench.studies.period_study import PeriodStudy
    from vct107_bench.studies.registry import StudySpec, all_studies
    from vct107_bench.studies.study import Run, Study
    from vct107_bench.studies.task_study import TaskStudy

__all__ = [
    "Option",
    "PeriodStudy",
    "Protocol",
    "Run",
    "RunOptions",
    "Study",
    "StudyConfig",
    "StudySpec",
    "TaskStudy",
    "Term",
    "all_studies",
]

# Loaded on first use, so that `vct107 bench --help` imports no numerical library.
_LAZY = {
    "Option": "studies.options",
    "PeriodStudy": "studies.period_study",
    "Protocol": "results.protocols",
    "Run": "studies.study",
    "RunOptions": "studies.options",
    "Study": "studies.study",
    "StudyConfig": "studies.options",
    "StudySpec": "studies.registry",
    "TaskStudy": "studies.task_study",
    "Term": "results.protocols",
    "all_studies": "studies.registry",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'vct107_bench.studies' has no attribute {name!r}")
    return getattr(import_module(f"vct107_bench.{_LAZY[name]}"), name)
