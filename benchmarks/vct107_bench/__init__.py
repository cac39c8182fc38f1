"""Studies of how classifiers age, their result records, and the leaderboard."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vct107_bench.auditing.report.result import AuditReport
    from vct107_bench.auditing.run import audit
    from vct107_bench.demo.run import run_demo
    from vct107_bench.hardware.constants import hardware_constants
    from vct107_bench.hardware.estimate import estimate_hardware
    from vct107_bench.hardware.sweep import sweep_hardware
    from vct107_bench.hardware.validate import validate_hardware
    from vct107_bench.learners.registry import register_learner
    from vct107_bench.models.classifier import Classifier
    from vct107_bench.models.exporting.export import export
    from vct107_bench.models.finetuning.finetune import finetune
    from vct107_bench.models.finetuning.results import FinetuneResult
    from vct107_bench.models.fit import FitResult, fit
    from vct107_bench.models.monitor import MonitorResult, monitor
    from vct107_bench.models.predict import load_model, predict
    from vct107_bench.results.collection import Results
    from vct107_bench.results.leaderboard.formats import Leaderboard
    from vct107_bench.results.records import ResultRecord
    from vct107_bench.studies.loading import leaderboard, load_results
    from vct107_bench.studies.outside_predictions import score
    from vct107_bench.studies.registry import register_study
    from vct107_bench.studies.runner import run_study

__all__ = [
    "AuditReport",
    "Classifier",
    "FinetuneResult",
    "FitResult",
    "Leaderboard",
    "MonitorResult",
    "ResultRecord",
    "Results",
    "audit",
    "estimate_hardware",
    "export",
    "finetune",
    "fit",
    "hardware_constants",
    "leaderboard",
    "load_model",
    "load_results",
    "monitor",
    "predict",
    "register_learner",
    "register_study",
    "run_demo",
    "run_study",
    "score",
    "sweep_hardware",
    "validate_hardware",
]

# Loaded on first use: the numerical libraries take seconds to import, and `vct107 --help` needs none.
_LAZY = {
    "AuditReport": "auditing.report.result",
    "Classifier": "models.classifier",
    "FinetuneResult": "models.finetuning.results",
    "FitResult": "models.fit",
    "Leaderboard": "results.leaderboard.formats",
    "MonitorResult": "models.monitor",
    "ResultRecord": "results.records",
    "Results": "results.collection",
    "audit": "auditing.run",
    "estimate_hardware": "hardware.estimate",
    "export": "models.exporting.export",
    "finetune": "models.finetuning.finetune",
    "fit": "models.fit",
    "hardware_constants": "hardware.constants",
    "leaderboard": "studies.loading",
    "load_model": "models.predict",
    "load_results": "studies.loading",
    "monitor": "models.monitor",
    "predict": "models.predict",
    "register_learner": "learners.registry",
    "register_study": "studies.registry",
    "run_demo": "demo.run",
    "run_study": "studies.runner",
    "score": "studies.outside_predictions",
    "sweep_hardware": "hardware.sweep",
    "validate_hardware": "hardware.validate",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'vct107_bench' has no attribute {name!r}")
    return getattr(import_module(f"vct107_bench.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
