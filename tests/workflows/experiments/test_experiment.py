import pytest
from hypothesis import given
from hypothesis import strategies as st

from barstep.engine.errors import BarstepError, DataError, SettingsError
from barstep.workflows import Experiment, init, load_experiment, make_env, train


def loaded(tmp_path, text, *overrides):
    (tmp_path / "e.yaml").write_text(text)
    return load_experiment(tmp_path / "e.yaml", overrides)


def test_a_file_with_overrides(tmp_path):
    text = """
data: prices/
symbols: [ON, NO, 0700, 7203]
train: {start: 2009, end: 2015-12-31}
features: [rsi, {name: macd, window_slow: 30}, {column: my_signal}]
costs:
risk: {turbulence_series: vix.csv}
learner: {algorithm: PPO, steps: 1e5, options: {learning_rate: 3e-4}}
"""
    experiment = loaded(tmp_path, text, "costs.slippage=0", "account.lot_size.BRK.B=1")
    assert experiment.data == str(tmp_path / "prices")
    assert experiment.risk.turbulence_series == str(tmp_path / "vix.csv")
    assert experiment.symbols == ("ON", "NO", "0700", "7203")
    assert experiment.features[2] == {"name": "column", "column": "my_signal"}
    assert (experiment.costs.commission, experiment.costs.slippage) == (0.001, 0)
    assert experiment.account.lot_size == {"BRK.B": 1}
    assert (experiment.learner.steps, experiment.learner.options) == (
        100_000,
        {"learning_rate": 3e-4},
    )


@pytest.mark.parametrize(
    "line, message",
    [
        ("costs: {comission: 0}", "unknown setting 'costs.comission'. Did you mean 'commission'"),
        ("learnr: {}", "Did you mean 'learner'"),
        ("seed: 3", "Did you mean 'learner.seed'"),
        ("costs: {commission: 0.1}", "costs.commission is 0.1.*0.001 is 0.1%"),
        ("costs: {commission: 0.1%}", "costs.commission is '0.1%'"),
        ("costs: {commission: 0,001}", "costs"),
        ("costs: 0.001", "costs holds 0.001"),
        ("risk: {turbulence: 99}", "risk.turbulence is 99"),
        ("risk: {turbulence: 0.9, reentry: 0.95}", "reentry .* is above"),
        ("learner: {algorithm: trpo}", "'ppo', 'a2c'"),
        ("learner: {algorithm: dqn}\naction: {type: weights}", "Set action.type to discrete"),
        (
            "learner: {algorithm: sac}\naction: {type: discrete}",
            "learner.algorithm ppo, a2c or dqn",
        ),
        ("train: {end: 01/02/2015}", "train.end: '01/02/2015' is not a date"),
        ("train: {end: 2015-02-30}", "train.end: '2015-02-30' is not a date"),
        ("train: {start: 2016, end: 2015}", "is after end"),
        ("features: [{window: 3}]", "is not a feature"),
        ("data: twice", "line 2: 'data' is set twice"),
        ("costs:\n\tcommission: 0", "line 3"),
        ("x: !!python/object/apply:os.getcwd []", "line 2"),
    ],
)
def test_a_mistake_is_named(tmp_path, line, message):
    with pytest.raises(SettingsError, match=message):
        loaded(tmp_path, f"data: x\n{line}")


@given(st.integers(0, 1500), st.integers(0, 20), st.text(":-[]{}&*!#\n x1.'", max_size=4))
def test_a_damaged_file_loads_or_is_refused(tmp_path_factory, at, length, noise):
    folder = tmp_path_factory.getbasetemp()
    text = init(out=folder / "e.yaml", force=True).read_text()
    try:
        assert isinstance(loaded(folder, text[:at] + noise + text[at + length :]), Experiment)
    except BarstepError as error:
        assert "e.yaml" in str(error)


def test_init_writes_the_defaults_and_points_at_the_data(prices, tmp_path):
    written = load_experiment(init(data=prices, out=tmp_path / "sub" / "e.yaml"))
    assert prices.samefile(written.data)
    assert written.model_dump() == load_experiment({"data": written.data}).model_dump()


def test_without_an_end_the_last_quarter_stays_unseen(prices):
    assert len(make_env({"data": prices}).episodes.market_data.bars) == 450


@pytest.mark.parametrize(
    "change, message",
    [
        ("data=nowhere.csv", "No such file or folder: nowhere.csv"),
        ("symbols=[A, Q]", "no bars for Q"),
        ("train.end=2019", "hold no bars"),
        ("train.end=2020-02-01", "needs 50 bars after .* warm-up of 5, but has 18"),
        ("features=[{column: absent}]", "needs the column 'absent'"),
        ("risk={turbulence: 0.9, turbulence_window: 252}", "too few bars to measure it"),
    ],
)
def test_data_that_cannot_be_trained_on_is_refused_before_any_work(
    experiment, tmp_path, change, message
):
    stages = set()
    with pytest.raises(DataError, match=message):
        train(
            experiment, tmp_path / "p.zip", overrides=[change], progress=lambda s, _: stages.add(s)
        )
    assert stages == {"Preparing"}
    assert not list(tmp_path.iterdir())


def test_letter_case_and_pasted_spaces_do_not_matter(tmp_path):
    text = "Data: x\nLEARNER:\n\xa0\xa0Algorithm: SAC\nAccount: {Lot_Size: {Ab: 1}}"
    (tmp_path / "e.yaml").write_text(text, encoding="utf-8")
    experiment = load_experiment(tmp_path / "e.yaml")
    assert (experiment.learner.algorithm, experiment.account.lot_size) == ("sac", {"Ab": 1})
    assert experiment.data == str(tmp_path / "x")


def test_a_candidates_setting_can_be_given_as_one_key():
    changes = ["validation.candidates.a.learner.algorithm=a2c", "account.lot_size.BRK.B=1"]
    experiment = load_experiment({"data": "prices/"}, changes)
    assert experiment.validation.candidates == {"a": {"learner.algorithm": "a2c"}}
    assert experiment.account.lot_size == {"BRK.B": 1}


@pytest.mark.parametrize("recipe", ["default", "stock-selection"])
def test_init_names_the_members_that_lie_beside_the_data(recipe, tmp_path):
    (bars := tmp_path / "bars.csv").touch()
    assert load_experiment(init(recipe, bars, tmp_path / "a.yaml")).universe.members is None
    (members := tmp_path / "members.csv").touch()
    assert members.samefile(
        load_experiment(init(recipe, bars, tmp_path / "b.yaml")).universe.members
    )
