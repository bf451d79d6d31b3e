"""Takes the SDK's fixed pauses out of opening and closing a link, and puts a time limit on its handshake.

Only this module touches the SDK's private names.

Each session costs a connection, so a pause here is paid by every order at every step. What goes over the wire is
unchanged. tests/wholecut/bus/test_service_bus.py fails if a new SDK no longer has these names.
"""

from time import monotonic
from typing import Any

from azure.servicebus._pyamqp import _connection
from azure.servicebus._pyamqp.sasl import SASLTransport

HANDSHAKE_SILENCE_S = 10
HANDSHAKE_SLICE_S = 1
BATCH_LINGER_S = 0.02


class _ImpatientTransport(SASLTransport):
    """The SDK waits for TLS and SASL with no timeout, so a broker that has hung would hold its caller for ever."""

    def _setup_transport(self: Any) -> None:
        self.sock.settimeout(HANDSHAKE_SILENCE_S)
        super()._setup_transport()  # type: ignore[no-untyped-call]

    def negotiate(self: Any) -> None:
        self.sock.settimeout(HANDSHAKE_SILENCE_S)
        try:
            self._negotiate()
        except TypeError:  # a read that times out returns None, which the SDK goes on to index
            raise TimeoutError("the handshake timed out") from None
        self.sock.settimeout(self.socket_timeout)


vars(_connection)["SASLTransport"] = _ImpatientTransport  # a client makes its transport and connects in one call


def remove_pauses(handler: Any) -> None:
    """Call on a sender or receiver before it opens."""
    create_client = handler._create_handler

    def create_tuned_client(auth: object) -> None:
        create_client(auth)
        client, step = handler._handler, handler._handler.client_ready

        def ready() -> bool:
            # The SDK sleeps 50 ms after each of a handshake's ten frames, though every step waits on the socket.
            # We return now and then so that it can check its deadline.
            until = monotonic() + HANDSHAKE_SLICE_S
            while not (done := step()) and monotonic() < until:
                pass
            return bool(done)

        client.client_ready = ready
        # Closing waits up to a second for the keep-alive thread, which also reads the socket behind our back.
        # Receiving and renewing keep a connection alive, and a sender reconnects.
        client._keep_alive_interval = 0

    handler._create_handler = create_tuned_client
    handler._further_pull_receive_timeout = BATCH_LINGER_S  # from 200 ms
