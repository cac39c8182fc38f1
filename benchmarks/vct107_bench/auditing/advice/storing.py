"""Leaving in an audit's folder what the advice's commands need."""

import hashlib
from pathlib import Path

import numpy as np

from vct107.encoder.spec import EncoderSpec
from vct107.utils.files import digest
from vct107_bench.auditing.advice.run import Advice
from vct107_bench.auditing.table import AuditTable
from vct107_bench.data.label_lists import read_labels
from vct107_bench.models.audit_file import AUDIT_FILE, AuditFile, AuditMetadata


def save_for_fit(table: AuditTable, advice: Advice, out: Path) -> None:
    """Write the table's embeddings and labels under `out/cache`, for `vct107 fit OUT MODEL` to learn from.

    Call it whenever the report is saved. A log has no embeddings, and removes an earlier audit's file.
    """
    if table.embeddings is None:
        (out / AUDIT_FILE).unlink(missing_ok=True)
        return
    embeddings = np.ascontiguousarray(table.embeddings, np.float32)
    sha256s = [None] * len(table) if table.known_sha256 is None else table.known_sha256
    metadata = AuditMetadata(
        classes=table.classes,
        periods=table.periods,
        C=advice.C,
        encoder=table.encoder_spec or EncoderSpec.precomputed(hashlib.sha256(embeddings.data).hexdigest()),
        ids=table.id.tolist(),
        months=table.date.month.tolist(),
        owners=[digest(owner) if owner else "" for owner in table.owner],
        sha256s=[sha256 or "" for sha256 in sha256s],
    )
    given = read_labels(out, table.id, table.classes)
    labelled = np.flatnonzero(table.is_labelled)
    typed = [row for row in labelled if given.get(table.id[row]) == table.classes[table.label[row]]]
    chosen = advice.chosen[table.is_labelled[advice.chosen]]
    AuditFile(metadata, embeddings, table.label, table.period, np.array(typed, np.intp), chosen).write(out)
