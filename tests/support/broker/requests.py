"""What clients ask of the nodes `$cbs` and `$management`. Each answer is application properties and a value."""

import base64
import hmac
from urllib.parse import parse_qs, quote_plus, urlparse

from proton import UNDESCRIBED, Array, Data, int32, symbol

from tests.support.broker.codec import GROUP_ID
from tests.support.broker.entities import Refusal
from tests.support.broker.outlet import milliseconds, on_the_wire


def path_of(address):
    return urlparse(address).path.strip("/").lower()


def put_token(namespace, request):
    [token] = request.body
    if path_of(request.application["name"]).partition("/")[0] not in namespace.topics:
        status, description = 404, "The messaging entity could not be found."
    elif not _is_genuine(token, namespace.key):
        status, description = 401, "InvalidSignature: The token has an invalid signature."
    else:
        status, description = 202, "Accepted"
    return {"status-code": int32(status), "status-description": description}, None


def _is_genuine(token, key):
    """The key itself stands for a token from Entra ID."""
    if not token.startswith("SharedAccessSignature "):
        return token == key
    fields = {name: value for name, [value] in parse_qs(token.partition(" ")[2]).items()}
    signed = f"{quote_plus(fields['sr'])}\n{fields['se']}"
    return base64.b64decode(fields["sig"]) == hmac.digest(key.encode(), signed.encode(), "sha256")


def manage(namespace, path, request):
    operation = request.application["operation"].removeprefix("com.microsoft:")
    try:
        namespace.refuse_if_throttling()
        if operation not in OPERATIONS:
            raise Refusal("amqp:not-implemented", f"The stand-in has no {operation}.")
        value = OPERATIONS[operation](namespace.queues[path], request.body[0])
    except Refusal as refusal:
        condition, description = refusal.args
        return {"statusCode": int32(400), "statusDescription": description, "errorCondition": symbol(condition)}, None
    return {"statusCode": int32(200), "statusDescription": "OK"}, value


def _renew_session(queue, asked):
    if asked["session-id"] not in queue.holders:
        raise Refusal("com.microsoft:session-lock-lost", "The lock is lost.")
    queue.seen["renewals"] += 1
    return {"expiration": milliseconds(queue.holders[asked["session-id"]].lock.renew())}


def _renew_messages(queue, asked):
    expirations = [milliseconds(queue.held(token).lock.renew()) for token in asked["lock-tokens"].elements]
    queue.seen["renewals"] += 1
    return {"expirations": Array(UNDESCRIBED, Data.TIMESTAMP, *expirations)}


def _settle(queue, asked):
    info = {
        "DeadLetterReason": asked.get("deadletter-reason"),
        "DeadLetterErrorDescription": asked.get("deadletter-description"),
    }
    for token in asked["lock-tokens"].elements:
        queue.settle(token, asked["disposition-status"], info)
    return {}


def _peek(queue, asked):
    found = [
        message
        for message in sorted(queue.messages())
        if message.sequence >= asked["from-sequence-number"]
        and asked.get("session-id") in (None, message.content.field(GROUP_ID))
    ]
    return {"messages": [{"message": on_the_wire(message)} for message in found[: asked["message-count"]]]}


OPERATIONS = {
    "renew-session-lock": _renew_session,
    "renew-lock": _renew_messages,
    "update-disposition": _settle,
    "peek-message": _peek,
}
