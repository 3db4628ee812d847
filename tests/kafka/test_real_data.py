"""Real trades and books give the same results through Kafka as from their files."""

import pytest

from tests.kafka.rig import CLIENTS, assert_same_as_replay, assert_same_neurons
from tests.support import monitor


@pytest.fixture(scope="module")
def b3_and_coinbase(real_data, b3_model_folder, tmp_path_factory):
    """One model for both, and the replay of each."""
    folder, b3, coinbase = tmp_path_factory.mktemp("real"), real_data / "b3", real_data / "coinbase"
    model = "--model", folder / "model"
    monitor("train", "--books", coinbase / "books-train.parquet", "--from", b3_model_folder, "--keep-encoder", *model)
    monitor("replay", b3 / "train.parquet", b3 / "test.parquet", *model, "--out", folder / "b3", "--no-report")
    monitor("replay", "--books", coinbase / "books-test.parquet", *model, "--out", folder / "coinbase", "--no-report")
    return folder


def test_b3_through_four_partitions(bare_rig, real_data, b3_and_coinbase):
    rig, rig.model = bare_rig, b3_and_coinbase / "model"
    files = real_data / "b3/train.parquet", real_data / "b3/test.parquet"
    rig.command("publish", *files, "--topic", rig.topic, "--partitions", 4).succeeded()
    for client in CLIENTS:
        worker = rig.run_to_end("--name", f"{rig.topic}-{client}", client=client)
        assert "orders=394907, windows=7873," in worker.log
        assert_same_as_replay(rig.results(f"{rig.topic}-{client}"), b3_and_coinbase / "b3")


def test_coinbase_books_give_the_same_neurons(bare_rig, real_data, b3_and_coinbase, client_name):
    rig, model = bare_rig, b3_and_coinbase / "model"
    rig.command(
        "publish", real_data / "coinbase/books-test.parquet", "--topic", rig.topic, client=client_name
    ).succeeded()
    arguments = "run", "--books-topic", rig.topic, "--model", model, "--port", 0, "--stop-at-end"
    rig.command(*arguments, client=client_name).succeeded()
    assert_same_neurons(rig.results().neurons, b3_and_coinbase / "coinbase")
