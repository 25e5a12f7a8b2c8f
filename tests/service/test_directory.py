"""What the service makes of a directory's claims, including those that no good provider sends."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from joserfc import jwt
from joserfc.jwk import ECKey, KeySet, OctKey

from myopolar.domain.directory import Identity, Person
from myopolar.domain.errors import ForbiddenError, RefusedError, UnauthenticatedError
from myopolar.service import directory, oidc
from myopolar.service.accounts import Accounts, account_name
from myopolar.service.sessions import Sessions
from myopolar.settings import Provider, load_settings

ISSUER = "https://provider.invalid"
CLIENT = {"issuer": ISSUER, "client_id": "12345", "client_secret": "ZZSECRET"}
GROUPS = {"admin_groups": "a", "read_groups": "r, r2", "submit_groups": "t", "sign_groups": "s"}
PROVIDER = Provider(**CLIENT, **GROUPS)
NAMES = {"family_name": "Example", "given_name": "Reader"}
ATTEMPT = oidc.Attempt("a secret", "https://service.invalid/")
KEY = ECKey.generate_key(auto_kid=True)


def person(subject="1", name="reader", role="read", issuer=ISSUER):
    return Person(Identity(issuer, subject), name, role, None)


def caller(database, someone):
    return Sessions(database).caller(directory.sign_in(database, someone))


def checked(provider=PROVIDER, key=KEY, alg="ES256", **changes):
    now = int(time.time())
    claims = {"iss": ISSUER, "aud": "12345", "sub": "1", "nonce": ATTEMPT.derived("nonce")}
    claims |= {"iat": now, "auth_time": now, "exp": now + 60} | changes
    claims = {name: value for name, value in claims.items() if value is not None}
    token = jwt.encode({"alg": alg, "kid": KEY.kid}, claims, key)
    return oidc.checked_claims(provider, ATTEMPT, {"id_token": token}, KeySet([KEY]))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, "another") for name in ("iss", "aud", "azp", "nonce", "auth_time")),
        *((name, None) for name in ("iss", "aud", "sub", "exp", "nonce", "auth_time")),
        ("exp", 1000),
        ("auth_time", 1000),
        ("sub", ""),
        ("sub", "a\0b"),
        ("sub", 1),
    ],
)
def test_an_id_token_with_a_wrong_claim_is_refused(name, value):
    with pytest.raises(ForbiddenError, match=f"`{name}`"):
        checked(**{name: value})


def test_an_id_token_needs_the_providers_signature():
    assert checked()["sub"] == "1"
    for forged in ({"key": ECKey.generate_key()}, {"key": OctKey.generate_key(), "alg": "HS256"}):
        with pytest.raises(ForbiddenError, match="signed"):
            checked(**forged)
    for token in (None, "a.b.c", "eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0."):
        with pytest.raises(ForbiddenError, match="signed"):
            oidc.checked_claims(PROVIDER, ATTEMPT, {"id_token": token}, KeySet([KEY]))


def test_a_site_may_accept_the_providers_own_session():
    assert checked(Provider(**CLIENT, **GROUPS, reuse_session=True), auth_time=1000)


@pytest.mark.parametrize(
    ("claims", "role", "signs_as"),
    [
        ({}, None, None),
        ({"groups": ["R", "ra", {"a": 1}, "s"], **NAMES}, None, None),
        ({"groups": "r2", **NAMES}, "read", None),
        ({"groups": "ar"}, None, None),
        ({"groups": ["t", "r", "a"], **NAMES}, "admin", None),
        ({"groups": ["t", "s"], **NAMES}, "submit", None),
        ({"groups": ["t", "r", "s"], **NAMES}, "read", "Example^Reader"),
        ({"groups": ["a", "s"], **NAMES, "middle_name": "Q"}, "admin", "Example^Reader^Q"),
        ({"groups": ["r", "s"], "family_name": "Example"}, "read", None),
        ({"groups": ["r", "s"], "family_name": "Example^Other"}, "read", None),
        ({"groups": ["r", "s"], **NAMES, "given_name": "x" * 64}, "read", None),
    ],
)
def test_groups_give_the_role_and_the_right_to_sign(claims, role, signs_as):
    found = directory.person_of(PROVIDER, {"sub": "1", **claims})
    assert (found.role, found.signs_as) == (role, signs_as)


@pytest.mark.parametrize("claims", [{"realm.roles": ["r"]}, {"realm": {"roles": ["r"]}}])
def test_the_groups_may_be_in_any_claim(claims):
    provider = Provider(**CLIENT, **GROUPS, groups_claim="realm.roles")
    assert directory.person_of(provider, {"sub": "1", "groups": ["a"], **claims}).role == "read"


@given(st.text() | st.none() | st.integers())
def test_any_name_becomes_one_that_an_operator_can_type(name):
    plain = directory.person_of(PROVIDER, {"sub": "1", "preferred_username": name}).name
    assert plain.isprintable()
    assert "/" not in plain
    assert plain == account_name(plain) != ""


def test_only_the_same_issuer_and_subject_share_an_account(database):
    people = person(), person("2"), person(issuer="https://other.invalid"), person(name="renamed")
    names = [caller(database, one).name.removeprefix("user:") for one in people]
    assert names == ["sso/reader", "sso/reader/2", "sso/reader/3", "sso/reader"]
    with pytest.raises(RefusedError, match="A name has"):
        Accounts(database).create("sso/next", "read", "a few unrelated words")


def test_first_sign_ins_at_once_make_one_account_each(database):
    with ThreadPoolExecutor(6) as pool:
        names = list(pool.map(lambda subject: caller(database, person(subject)).name, "121212"))
    assert names == names[:2] * 3
    assert len(set(names)) == len(Accounts(database).every()) == 2


def test_the_operator_can_disable_and_enable_a_person_and_nothing_else(database):
    token, accounts = directory.sign_in(database, person()), Accounts(database)
    accounts.disable("SSO/Reader")
    with pytest.raises(UnauthenticatedError):
        Sessions(database).caller(token)
    for role in (None, "admin"):  # leaving the groups and coming back lifts nothing
        with pytest.raises(ForbiddenError, match="disabled"):
            directory.sign_in(database, person(role=role))
    for change, value in (
        (accounts.set_password, "a few unrelated words"),
        (accounts.set_role, "admin"),
        (accounts.set_signer, "Example^Reader"),
    ):
        with pytest.raises(RefusedError, match="The directory decides"):
            change("sso/reader", value)
    accounts.enable("sso/reader")
    assert caller(database, person()).role == "read"


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"issuer": "http://provider.invalid"}, "plain http is only for localhost"),
        ({"issuer": "http://localhost.provider.invalid"}, "plain http is only for localhost"),
        ({"client_secret": ""}, "client_secret: Field required"),
        ({"read_groups": ""}, "no one can enter"),
        ({"read_groups": "CN=Readers,DC=example"}, "as JSON"),
        ({"reader_groups": "r"}, "reader_groups"),
        ({"proxy": "ZZSECRET"}, "write the proxy as"),
    ],
)
def test_a_wrong_setting_is_named(monkeypatch, changes, said):
    def load(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"MYOPOLAR_OIDC__{name.upper()}", value)
        return load_settings().oidc

    provider = load(**CLIENT, read_groups='["CN=Readers,DC=example"]', sign_groups="123")
    assert (provider.read_groups, provider.sign_groups) == ({"CN=Readers,DC=example"}, {"123"})
    with pytest.raises(RefusedError, match=said) as refusal:
        load(**changes)
    assert "ZZSECRET" not in str(refusal.value)
