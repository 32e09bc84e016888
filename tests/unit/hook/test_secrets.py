"""What counts as a secret."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfsm.hook.protocol import secrets

NAMES = "hf_token HF_TOKEN token apiKey wandb-key db_pass client_secret DB_PWD auth service-key"
TEXTS = [
    "https://hooks.example/services/T0/B0/CANARY1",
    "https://discord.com/api/webhooks/1/CANARY1",
    "https://acme.webhook.office.com/webhookb2/CANARY1",
    "https://api.telegram.org/bot1:CANARY1/sendMessage",
    "Server=x;Uid=me;Pwd=CANARY1",
    "host=x password='a CANARY1'",
    "AccountName=a;AccountKey=CANARY1==;",
    "postgresql://me:CANARY1@db/rows",
    "https://CANARY1@github.com/a/b",
    "https://b.example/d.csv?X-Amz-Expires=9&X-Amz-Signature=CANARY1",
    "url=https://a.blob.core.windows.net/d?sv=2020&sig=CANARY1%3D",
    '{"tracker": {"api_key": "CANARY1"}}',
    r'{"inner": "{\"token\": \"CANARY1\"}"}',
    "{'password': 'CANARY1'}",
    "api_key: CANARY1",
    "Authorization: Bearer CANARY1",
    "hf_CANARY1" + "a" * 30,
    "-----BEGIN RSA PRIVATE KEY-----\nCANARY1\n-----END RSA PRIVATE KEY-----",
]
HARMLESS = """
    tokens=9 max_token=9 tokenizer=bert-base-uncased eos_token=</s> pad-token=PAD
    TOKENIZERS_PARALLELISM=false label_key=SalePrice key=val_loss s3_key=a/3f9c1b/x.tfrecord
    secret_name=team/db secret_size=100 GOOGLE_APPLICATION_CREDENTIALS=/opt/ml/a.json num_pass=2
    signature=serving_default key_dim=64 monkey=X9z1 author=me password= loss=per_token=1
    repo=ssh://git@github.com/a/b data=abfss://rows@acme.dfs.core.windows.net/a
    use_auth_token=True url=https://a.test/d.csv?version=3 index=https://me:${PASSWORD}@a.test
    model={"tokens":9,"tokenizer":"bpe","key":"image","unk_token":"[UNK]"}
"""


@pytest.mark.parametrize("name", NAMES.split())
def test_a_secret_by_its_name(name):
    assert secrets.withheld({name: "CANARY1", "epochs": "5"}) == [name]
    assert secrets.masked_words([f"--{name}", "CANARY1"], {}) == [f"--{name}", secrets.MASK]


@pytest.mark.parametrize("text", TEXTS)
def test_a_secret_within_a_text(text):
    assert secrets.withheld({"plain": text}) == ["plain"]
    assert "CANARY" not in secrets.masked(f"No way to {text} today", {})
    assert "CANARY" not in str(secrets.masked_words(["fit", text, f"--to={text}"], {}))


@pytest.mark.parametrize("word", HARMLESS.split())
def test_what_only_sounds_like_one_stays(word):
    name, _, value = word.partition("=")
    assert not secrets.withheld({name: value})
    assert secrets.masked_words([word], {}) == [word]


def test_a_part_of_a_value_and_a_declared_variable_are_masked_on_their_own(monkeypatch):
    monkeypatch.setenv("PLAIN", "CANARY2")
    monkeypatch.setenv(secrets.DECLARED, "PLAIN")
    said = secrets.masked("Unknown token: the CANARY1 CANARY2", {"db": "Uid=me;Pwd=CANARY1"})
    assert said == "Unknown token: the ****** ******"


@given(st.integers(1, 20))
def test_output_is_masked_wherever_it_is_cut(size):
    whole, variables = b"a CANARY b CANCANARY CAN", {"A": "CANARY", secrets.DECLARED: "A"}
    chunks = [whole[start : start + size] for start in range(0, len(whole), size)]
    assert b"".join(secrets.masked_output(chunks, variables)) == b"a ****** b CAN****** CAN"
