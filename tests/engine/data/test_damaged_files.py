"""What is written reads back. What is damaged reads as something sound, or is refused."""

import gzip
import io
import json
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from barstep.engine.errors import BarstepError
from barstep.workflows import (
    backtest,
    import_data,
    inspect,
    load_experiment,
    load_policy,
    read_bars,
    show_data,
)
from barstep.workflows.experiments.templates import experiment_text
from support import rough_market
from support.tampering import mutated, rewritten, with_odd_value

FRAME = rough_market(8).reset_index(drop=True)
PRICE = st.floats(1e-8, 1e8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("readers")


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("bars.csv"), data, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def written(frame, kind):
    if kind in ("csv", "csv.gz", "zip"):
        pack = {"csv": bytes, "csv.gz": lambda data: gzip.compress(data, mtime=0), "zip": zipped}
        return pack[kind](frame.to_csv(index=False).encode())
    if kind == "json":
        return json.dumps(frame.to_dict("records"), default=str).encode()
    getattr(frame, {"xlsx": "to_excel"}.get(kind, f"to_{kind}"))(file := io.BytesIO())
    return file.getvalue()


KINDS = ["csv", "csv.gz", "zip", "json", "parquet", "feather", "xlsx"]
FILES = {kind: written(FRAME, kind) for kind in KINDS}


@given(
    st.dictionaries(
        st.tuples(st.integers(0, 5), st.sampled_from(["A", "NA", "007", "b c", "É,"])),
        st.tuples(PRICE, PRICE),
        min_size=1,
    ),
    st.sampled_from(KINDS[:-1]),
    st.sampled_from(["D", "h"]),
)
def test_bars_come_back_from_any_form_and_from_the_store(folder, cells, kind, step):
    times = pd.date_range("2024-01-01", periods=6, freq=step)
    cells = {(row, "Z"): (1.0, 1.0) for row in range(6)} | cells
    cells |= {(row + 1 - 2 * (row == 5), symbol): own for (row, symbol), own in cells.items()}
    rows = [(times[row], symbol, *prices) for (row, symbol), prices in cells.items()]
    frame = pd.DataFrame(rows, columns=["time", "symbol", "close", "adj_close"])
    (path := folder / f"bars.{kind}").write_bytes(written(frame, kind))
    import_data(path, store := folder / "store.parquet", force=True)
    expected = frame.pivot(index="time", columns="symbol")
    for bars in map(read_bars, (path, store)):
        assert bars.symbols == tuple(expected["close"])
        np.testing.assert_array_equal(bars.times, times)
        np.testing.assert_allclose(bars.columns["close"], expected["adj_close"], rtol=1e-7)
        traded = bars.columns["close"] / bars.shares_per_unit
        np.testing.assert_allclose(traded, expected["close"], rtol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data())
def test_damaged_bars_are_sound_or_refused(folder, kind, data):
    scraps = [b",", b"\n", b'"', b"\0", b"-", b"e999", b"null", b"[]", b"99999999999999999999"]
    (path := folder / f"damaged.{kind}").write_bytes(data.draw(mutated(FILES[kind], scraps)))
    with suppress(BarstepError):
        bars = read_bars(path)
        closes = bars.columns["close"][bars.present]
        assert ((closes > 0) & np.isfinite(closes)).all()
        assert (np.diff(bars.times).astype(int) > 0).all()
        assert show_data(bars)["bars"] == len(bars)
        if kind in ("csv.gz", "zip"):  # They have a checksum.
            assert bars.digest() == read_bars(folder / "whole.csv").digest()


@pytest.fixture(scope="module", autouse=True)
def whole(folder):
    (folder / "whole.csv").write_bytes(FILES["csv"])


TEXT = experiment_text("crypto-ppo", "experiment.yaml", "prices.csv")
SETTINGS = load_experiment({"data": "prices.csv"}).model_dump(mode="json")
SCRAPS = [b"\n", b": ", b"&a ", b"*a", b"- ", b"? ", b"<<: ", b'"\\U99999999"', b"{", b"9" * 5000]
SCRAPS += [b" !!%s " % tag for tag in b"int bool float timestamp set binary map seq omap".split()]


@settings(max_examples=150)
@given(
    mutated(TEXT.encode(), SCRAPS)
    | mutated(yaml.safe_dump(SETTINGS).encode(), SCRAPS)
    | with_odd_value(SETTINGS).map(lambda values: yaml.safe_dump(values).encode())
)
def test_an_experiment_is_refused_or_reads_back_from_its_own_settings(folder, text):
    (path := folder / "experiment.yaml").write_bytes(text)
    try:
        experiment = load_experiment(path)
    except BarstepError as error:
        assert len(str(error)) < 1000
    else:
        assert load_experiment(experiment.model_dump(exclude_unset=True)) == experiment


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("member", ["actor.onnx", "observations.npy", "actions.npy"])
@given(data=st.data())
def test_a_policy_with_a_damaged_member_is_refused_or_gives_its_samples(
    policy, folder, member, data
):
    path = rewritten(policy, folder, member, lambda whole: data.draw(mutated(whole)))
    with suppress(BarstepError), np.load(path) as samples:
        actions = load_policy(path).act(samples["observations"])
        np.testing.assert_allclose(actions, samples["actions"], atol=1e-5)


@settings(max_examples=150)
@given(data=st.data())
def test_a_policy_with_an_odd_manifest_trades_or_is_refused(policy, prices, folder, data):
    def change(text):
        return json.dumps(data.draw(with_odd_value(json.loads(text))))

    path = rewritten(policy, folder, "manifest.json", change)
    with suppress(BarstepError):
        assert inspect(path)["symbols"]
        run = backtest(path, prices, end="2021-01-15", engine="replay")
        assert np.isfinite(run.equity["equity"]).all()
