import json

import numpy as np

from support.advice import advice_on, class_means, drifting_table
from support.audit_tables import simulated_log


def names(advice):
    return [action.action for action in advice.actions]


def test_retraining_leads_where_the_classes_have_moved():
    advice = advice_on(drifting_table(np.random.default_rng(0), class_means([0, 0.5, 1])))
    assert names(advice)[0] == "retrain-latest"
    assert advice.actions[0].interval[0] > 0.4
    assert advice.schedule.best.every == 1
    first = json.loads(json.dumps(advice.actions[0].to_dict()))
    assert list(first) == ["action", "labels", "gain", "interval", "command"]
    assert first["command"] == "vct107 fit audit audit/retrain-latest.npz --period 2020-03"


def test_a_log_has_no_gains_and_says_what_would_measure_them():
    table = simulated_log(np.random.default_rng(0), np.full((3, 4), 0.8), labelled=0.5)
    advice = advice_on(table, table.logged)
    assert names(advice) == ["do-nothing", "retrain-all", "retrain-latest", "label-chosen"]
    assert [action.gain for action in advice.actions[1:]] == [None] * 3
    assert "--embeddings" in advice.method
    assert advice.schedule is None
    assert names(advice_on(table, table.logged, is_ageing=True))[-1] == "do-nothing"
