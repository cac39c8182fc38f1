"""Keep the time in which the server was down or hung from counting against anyone's lease."""

import time

from vct107.labels.verdict_log import VerdictLog

LEASE_S = 180.0
HEARTBEAT_S = 5.0
_LONGEST_SILENCE_S = 30.0  # Between two heartbeats. A longer one was an outage.


class LeaseClock:
    """Notice an outage, in which no page could renew its lease, and renew the leases for them."""

    def __init__(self, log: VerdictLog) -> None:
        self._log = log
        self._alive_at: float | None = None
        self._has_heartbeat = False

    def beat(self) -> None:
        """Note that the server is alive. A server calls this every `HEARTBEAT_S` seconds."""
        self.renew_after_outage()
        self._has_heartbeat = True

    def renew_after_outage(self) -> None:
        """Start the leases of sheets on screens afresh, if the server has just started or was silent."""
        with self._log.transaction():
            now = time.time()
            if self._alive_at is None or (self._has_heartbeat and now - self._alive_at > _LONGEST_SILENCE_S):
                self._log.query(
                    "UPDATE leases SET until = ? WHERE hold IN ('screen', 'queue')", now + LEASE_S
                )
        self._alive_at = now
