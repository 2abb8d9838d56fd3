"""`dslc train` and `dslc decide`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dslc
from dslc.runtime.learning.report import page

BRIEFLY = "--epochs 1 --rate 0.1"
BATTERY = f"train battery.dsl history.csv --predict price {BRIEFLY}"
SHOP = """
set Foods = {"bread", "=cake"}
param demand[Foods] >= 0
param price[Foods]
param room = 100
var order[Foods] >= 0
var sold[Foods] >= 0
maximize price @ sold - sum(order)
subject to
    sold <= order
    sold <= demand
    shelf: sum(order) <= room
"""


def decided(run, line, status=0):
    return [json.loads(text) for text in run(f"decide {line} --json", status).stdout.splitlines()]


@pytest.fixture
def shop(run):
    """A history in which demand is exactly 10 + warmth for bread, and 20 - 2 warmth for cake."""
    warmth = np.random.default_rng(0).normal(size=40).round(2)
    days = {"date": pd.date_range("2030-01-01", periods=40), "warmth": warmth}
    bread = pd.DataFrame(days).assign(food="bread", price=3 + warmth**2, demand=10 + warmth)
    cake = pd.DataFrame(days).assign(food="=cake", price=2, demand=20 - 2 * warmth)
    pd.concat([cake, bread]).to_csv("sales.csv", index=False)
    Path("shop.dsl").write_text(SHOP)
    Path("next.csv").write_text("date,food,warmth,price\n2030-03-01,bread,1.5,3\n2030-03-01,=cake,1.5,2\n")
    return f"train shop.dsl sales.csv {BRIEFLY} -o shop.safetensors"


def test_the_command_reports_what_python_does_on_the_same_samples(run):
    result = run(f"{BATTERY} --json --seed 3 --split 50,25,25")
    table = pd.read_csv("history.csv", parse_dates=["timestamp"])
    table.index = pd.MultiIndex.from_arrays([table.timestamp.dt.floor("D"), table.timestamp.dt.hour])
    settings = {"epochs": 1, "rate": 0.1, "seed": 3, "split": (120, 60, 60)}
    report = dslc.train(
        dslc.compile("battery.dsl"), table.drop(columns="price"), table.price, **settings
    ).report

    test = json.loads(result.stdout)["test"]
    assert (test["samples"], test["last"]) == (60, "2030-08-28")
    assert [test["trained"], test["least_squares"]] == pytest.approx(
        [report.trained.regret, report.least_squares.regret]
    )
    assert test["trained"] < test["least_squares"]
    assert result.stderr.startswith('read history.csv: 5,760 rows by "timestamp" as 240 samples')


def test_the_test_samples_change_nothing_but_their_own_result(run):
    table = pd.read_csv("history.csv")[: 24 * 40]
    late = table.index >= 24 * 32
    changed = table.assign(load=table.load.mask(late, 999), sky=table.sky.mask(late, "hail"))
    changed = changed.assign(wind=table.wind.mask(late), price=table.price.mask(late, -3 * table.price))
    results = []
    for history in (table, changed):
        history.to_csv("history.csv", index=False)
        summary = json.loads(run(f"{BATTERY} --json -o p.safetensors").stdout)
        results.append((summary["validation"], decided(run, "p.safetensors tomorrow.csv"), summary["test"]))
    assert results[0][:2] == results[1][:2]
    assert results[0][2] != results[1][2]


def test_decide_prints_what_solve_does_for_the_forecast(run, solved, policy):
    tomorrow = pd.read_csv("tomorrow.csv")
    forecast = dslc.load(policy, framework="numpy").forecast(tomorrow)
    tomorrow[["timestamp"]].assign(price=forecast).to_csv("forecast.csv", index=False)
    expected = solved("battery.dsl -p price=forecast.csv -p initial=1 -o solved.csv")
    assert decided(run, f"{policy} tomorrow.csv -p initial=1 -o plan.csv") == expected
    assert expected[0]["instance"] == "2030-08-29"
    assert Path("plan.csv").read_text() == Path("solved.csv").read_text()


def test_many_periods_are_planned_in_order_of_time_and_outcomes_play_no_part(run, policy):
    days = pd.read_csv("history.csv")[:72]
    days[::-1].to_csv("days.csv", index=False)
    days[24:48].assign(price="").to_csv("day.csv", index=False)
    plans, (one,) = decided(run, f"{policy} days.csv"), decided(run, f"{policy} day.csv")
    assert [plan["instance"] for plan in plans] == ["2030-01-01", "2030-01-02", "2030-01-03"]
    assert plans[1]["values"]["level"] == pytest.approx(one["values"]["level"])


def test_decide_warns_of_values_that_it_replaces(run, policy):
    table = pd.read_csv("tomorrow.csv")
    table.assign(sky="hail", load=table.load.mask(table.index < 2), note="x").to_csv("odd.csv", index=False)
    said = run(f"decide {policy} odd.csv").stderr
    assert "`load` is missing in 2 rows" in said and '"hail"' in said and '"note"' in said


def test_a_forecast_in_a_constraint_needs_commit_and_gives_a_labelled_plan(run, shop):
    assert "--commit NAME" in run(f"{shop} --predict demand", 1).stderr
    run(f"{shop} --predict demand --commit order")
    run("decide shop.safetensors next.csv -o plan.csv --tidy")
    orders = pd.read_csv("plan.csv").query("name == 'order'")
    assert orders[["instance", "label"]].to_numpy().tolist() == [
        ["2030-03-01", "bread"],
        ["2030-03-01", "'=cake"],
    ]
    assert orders.value.tolist() == pytest.approx([11.5, 17], abs=0.01)

    (failed,) = decided(run, "shop.safetensors next.csv -p room=-1", 3)
    assert "shelf" in failed["conflict"]
    pd.read_csv("next.csv").drop(columns="price").to_csv("bare.csv", index=False)
    assert "`price` has no value" in run("decide shop.safetensors bare.csv", 1).stderr


def test_several_parameters_are_forecast_and_a_given_one_is_remembered(run, shop):
    run(f"{shop} --predict demand,price --commit order -p room=5")
    Path("day.csv").write_text("date;warmth\n13.03.2030;1,5\n")
    (plan,) = decided(run, "shop.safetensors day.csv")
    assert sum(plan["values"]["order"]) == pytest.approx(5)
    assert plan["instance"] == "2030-03-13"


def test_a_parameter_file_is_matched_to_the_samples_by_date(run, policy):
    pd.read_csv("history.csv")[:48].to_csv("days.csv", index=False)
    Path("start.csv").write_text("date,initial\n03.01.2030,3\n02.01.2030,2\n01.01.2030,1\n")
    plans = decided(run, f"{policy} days.csv -p initial=start.csv")
    assert [plan["values"]["level"][0] for plan in plans] == pytest.approx([1, 2])


def test_one_dated_value_serves_its_own_date_alone(run, policy):
    pd.read_csv("history.csv")[:48].to_csv("days.csv", index=False)
    for day in ("2029-12-31", "2030-01-01", "2030-08-29"):
        Path("start.csv").write_text(f"date,initial\n{day},3\n")
        assert "no value for that date" in run(f"decide {policy} days.csv -p initial=start.csv", 1).stderr
    (plan,) = decided(run, f"{policy} tomorrow.csv -p initial=start.csv")
    assert plan["values"]["level"][0] == pytest.approx(3)


def test_a_dated_value_serves_every_shop_on_that_date(run, shop):
    for name in ("sales.csv", "next.csv"):
        table = pd.read_csv(name)
        pd.concat([table.assign(site="north"), table.assign(site="south")]).to_csv(name, index=False)
    run(f"{shop} --predict demand --commit order")
    Path("room.csv").write_text("date,room\n2030-02-28,1\n2030-03-01,5\n")
    plans = decided(run, "shop.safetensors next.csv -p room=room.csv")
    assert [sum(plan["values"]["order"]) for plan in plans] == pytest.approx([5, 5])


def test_decide_names_a_feature_that_is_far_from_its_training_range(run, policy):
    table = pd.read_csv("tomorrow.csv")
    assert "far outside" not in run(f"decide {policy} tomorrow.csv").stderr
    for factor in (1000, 0.001):
        table.assign(load=factor * table.load).to_csv("odd.csv", index=False)
        assert run(f"decide {policy} odd.csv").stderr.count("`load` is far outside") == 1


def test_periods_start_where_the_option_says(run):
    pd.read_csv("history.csv")[6:486].to_csv("history.csv", index=False)
    assert "--start 06:00" in run(BATTERY, 1).stderr
    for start, first in (("06:00", "2030-01-01T06:00:00"), ("00:00", "2030-01-02")):
        assert json.loads(run(f"{BATTERY} --start {start} --json").stdout)["train"]["first"] == first


@pytest.mark.parametrize("weights", ["--shared", "--separate"])
def test_python_takes_the_table_that_the_command_trained_on(run, shop, weights):
    table = pd.read_csv("sales.csv").assign(offer=np.random.default_rng(1).normal(size=80))
    table.assign(demand=table.demand + table.offer / 2).to_csv("sales.csv", index=False)
    run(f"{shop} --predict demand --commit order {weights}")
    expected = [plan["values"]["order"] for plan in decided(run, "shop.safetensors sales.csv")]
    trained, mixed = dslc.load("shop.safetensors", framework="numpy"), table.sample(frac=1, random_state=0)
    for features in (mixed, mixed.drop(columns="demand").set_index(["date", "food"])):
        np.testing.assert_allclose(trained(features).order, expected, atol=1e-5)
    day = mixed.query("date == '2030-01-03'")
    np.testing.assert_allclose(
        trained(day.drop(columns="price"), price=day.price).order, expected[2], atol=1e-5
    )


def test_a_policy_from_python_decides_from_a_file(run, shop):
    sales = pd.read_csv("sales.csv").set_index(["date", "food"], drop=False)
    layer = dslc.compile("newsvendor.dsl", data={"K": 2, "hold": 1, "lost": 3, "space": 99})
    trained = dslc.train(layer, sales[["food", "warmth"]], sales.demand, epochs=1, rate=0.1)
    trained.save("own.safetensors")
    (plan,) = decided(run, "own.safetensors next.csv")
    expected = trained(pd.read_csv("next.csv").set_index("food", drop=False)[["food", "warmth"]])
    assert plan["values"]["stock"] == pytest.approx(expected.tolist())
    assert expected[0] > expected[1]  # cake comes first in the history, but second in the file


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        (f"{BATTERY} -o policy.pt", 2, ".safetensors"),
        (f"{BATTERY} --report report.pdf", 2, "--report"),
        (f"{BATTERY} --report missing/report.html", 1, "there is no folder"),
        (f"{BATTERY} --split 1,2", 2, "three shares"),
        (f"{BATTERY} --ignore wnid", 1, 'did you mean "wind"'),
        (f"{BATTERY} --commit chrage", 1, "did you mean `charge`"),
        (f"{BATTERY} -p price=1", 1, "`price` is forecast"),
        ("train battery.dsl history.csv --predict prize", 1, "did you mean `price`"),
        ("decide battery.dsl tomorrow.csv", 1, "not a policy"),
        ("decide policy.safetensors tomorrow.csv -o tomorrow.csv", 1, "the command reads that file"),
    ],
)
def test_a_mistake_is_refused_before_training(run, monkeypatch, line, status, message):
    monkeypatch.setattr(
        dslc, "train", lambda *args, **settings: pytest.fail("training started"), raising=False
    )
    assert message in run(line, status).stderr


@pytest.mark.parametrize(("failure", "status"), [(KeyboardInterrupt, 130), (OSError(28, "No space left"), 1)])
def test_a_failure_at_the_last_moment_leaves_both_files_as_they_were(run, shop, monkeypatch, failure, status):
    def fail(*arguments):
        raise failure

    outputs = Path("shop.safetensors"), Path("shop.html")
    for path in outputs:
        path.write_text("old")
    before = sorted(Path().iterdir())
    monkeypatch.setattr(page, "render", fail)
    run(f"{shop} --predict demand --commit order --report shop.html", status)
    assert [path.read_text() for path in outputs] == ["old", "old"]
    assert sorted(Path().iterdir()) == before


def test_a_leak_is_named_in_the_terminal_the_json_and_the_page(run):
    table = pd.read_csv("history.csv")[:480].rename(columns={"price": "spot, EUR"})
    table.assign(bill=2 * table["spot, EUR"]).to_csv("leaky.csv", index=False)
    result = run(
        f"train battery.dsl leaky.csv --predict 'price=spot, EUR' {BRIEFLY} --json --report page.html"
    )
    for text in (result.stderr, *json.loads(result.stdout)["warnings"], Path("page.html").read_text("utf-8")):
        assert "follows `price` almost exactly" in text
    assert json.loads(result.stdout)["warnings"]
