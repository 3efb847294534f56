"""Who may do what to a znode: the world, auth, digest and ip schemes."""

import base64
import hashlib
import ipaddress
from collections.abc import Iterable, Sequence

from refimpl.formats.codes import Code, Refused
from refimpl.formats.jute import encode
from refimpl.formats.znode import ADMIN, ANYONE, OPEN_ACL, Ace, Acl, Id

Auth = Sequence[Id]
"""What a connection has proved itself to be."""

# Identities that a client has shown a secret for. A Java peer may vouch for the last two.
_AUTHENTICATED = ("digest", "sasl", "x509")


def digest_id(secret: bytes) -> Id:
    """The identity that `user:password` proves."""
    user = secret.partition(b":")[0].decode(errors="replace")
    return Id("digest", f"{user}:{base64.b64encode(hashlib.sha1(secret).digest()).decode()}")


def permits(acl: Acl, perms: int, auth: Auth) -> bool:
    """Whether the ACL grants any of `perms`."""
    if acl is OPEN_ACL or not acl or any(who.scheme == "super" for who in auth):
        return True
    return any(ace.perms & perms and (ace.who == ANYONE or any(_matches(ace.who, who) for who in auth)) for ace in acl)


def require(acl: Acl, perms: int, auth: Auth) -> None:
    if not permits(acl, perms, auth):
        raise Refused(Code.NO_AUTH)


def resolve(acl: Acl, auth: Auth) -> Acl:
    """The ACL to store for one that a client asks for: checked, and with `auth` replaced by who the client is."""
    if acl is OPEN_ACL:
        return acl
    resolved = []
    for ace in dict.fromkeys(acl):
        if ace.who.scheme == "auth":
            entries = [Ace(ace.perms, who) for who in auth if who.scheme in _AUTHENTICATED]
        else:
            entries = [ace] if _is_valid(ace.who) else []
        if not entries:
            raise Refused(Code.INVALID_ACL)
        resolved += entries
    if not resolved:
        raise Refused(Code.INVALID_ACL)
    return tuple(resolved)


def resolved_size(acls: Iterable[Acl], auth: Auth) -> int:
    """At most how many bytes these take once resolved, without resolving them."""
    for_auth = sum(len(encode(Ace(0, who))) for who in auth if who.scheme in _AUTHENTICATED)
    return sum(for_auth if ace.who.scheme == "auth" else len(encode(ace)) for acl in acls for ace in acl)


def as_seen_by(acl: Acl, auth: Auth) -> Acl:
    """Only an administrator of the node sees its password hashes."""
    if permits(acl, ADMIN, auth):
        return acl
    return tuple(
        Ace(ace.perms, Id("digest", ace.who.id.partition(":")[0] + ":x")) if ace.who.scheme == "digest" else ace
        for ace in acl
    )


def _is_valid(who: Id) -> bool:
    if who.scheme == "digest":
        return who.id.rstrip(":").count(":") == 1
    return _network(who.id) is not None if who.scheme == "ip" else who == ANYONE


def _matches(granted: Id, who: Id) -> bool:
    if granted.scheme == who.scheme == "ip":
        network, address = _network(granted.id), _network(who.id)
        return network is not None and address is not None and address.network_address in network
    return granted == who


def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    try:
        return None if "." in text.partition("/")[2] else ipaddress.ip_network(text, strict=False)
    except ValueError:
        return None
