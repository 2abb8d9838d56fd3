"""Each experiment's quick mode learns, and what it judges by agrees with an independent answer."""

import energy
import energy_methods
import matching
import newsvendor
import numpy as np
import polytope
import portfolio
import pytest
import synthetic
import torch
import warcraft
from scipy.optimize import linprog
from scipy.sparse.csgraph import dijkstra

import dslc


def untrained_energy_regret():
    days = energy.generated_days()["test"]
    judge = energy.Judge(dslc.compile(energy.scheduling_problem(energy.generated_load(4, 1))), days)
    return np.median(judge(lambda features: features[..., -1]))  # a feature that says nothing of the price


def test_energy_learns_from_files_in_the_published_layout(tmp_path):
    load, rng = energy.generated_load(4, 1), np.random.default_rng(0)
    machines = "".join(f"{i} 0 0 0\n{capacity}\n" for i, capacity in enumerate(load.capacity))
    rows = zip(load.length, load.first, load.last, load.power, load.use)
    tasks = "".join(
        f"{i} {length} {first} {last} {power}\n{use}\n"
        for i, (length, first, last, power, use) in enumerate(rows)
    )
    (tmp_path / "load1.txt").write_text(f"30\n1\n1\n{machines}4\n{tasks}")
    features = rng.normal(3, 2, (620, 48, 8))
    np.savez(tmp_path / "prices.npz", features=features, prices=20 * features[..., 0] + 150)
    np.testing.assert_equal(vars(energy.read_load(tmp_path / "load1.txt")), vars(load))
    regret = energy.main(["--data", str(tmp_path), "--seeds", "1", "--epochs", "3", "--rate", "0.3"])
    assert 0 <= regret < 0.05 * untrained_energy_regret()


def test_energy_names_a_missing_file(tmp_path, capsys):
    with pytest.raises(SystemExit):
        energy.main(["--data", str(tmp_path)])
    assert "has no prices.npz" in capsys.readouterr().err


def test_energy_tunes_and_learns():
    assert energy.main(["--quick"]) < 0.3 * untrained_energy_regret()


def test_energy_methods():
    results, untrained = energy_methods.main(["--quick", "--rate", "0.3"]), untrained_energy_regret()
    for name in ("two-stage", "SPO", "HSD, the paper's", "HSD, default", "ProjectNet"):
        assert results[name]["median regret"] < 0.5 * untrained, name


@pytest.mark.parametrize("task", [synthetic.shortest_path(), synthetic.knapsack(10)])
def test_synthetic_decisions_hold_every_optimum(task):
    _, costs = synthetic.generate(task.decisions.shape[1], 4, 32, seed=0)
    optimum = dslc.compile(task.problem).solve(costs).objective
    torch.testing.assert_close((task.best(costs) * costs).sum(1), optimum)


def test_synthetic_learning_beats_two_stage_at_a_high_degree():
    path, knapsack = synthetic.main(["--quick"]).values()
    assert max(path["fenchel_young"], path["spo_plus"]) < 0.6 * path["two-stage"]
    assert max(knapsack["HSD"], knapsack["spo_plus"]) < knapsack["two-stage"]


def test_spo_plus_learns_as_pyepos_does():
    pytest.importorskip("pyepo")
    path, _ = synthetic.main(["--quick"]).values()
    assert path["PyEPO SPO+"] == pytest.approx(path["spo_plus"], rel=0.05)


@pytest.mark.parametrize("capacity", [1.0, 100.0])
def test_newsvendor_saa_matches_the_linear_program(capacity):
    shop, _, demand = newsvendor.generate(3, 20, seed=0)
    shop.capacity = capacity
    costs = np.concatenate([np.zeros(3), np.tile(shop.holding, 20), np.tile(shop.lost, 20)]) / 20
    balance = np.hstack([np.tile(np.eye(3), (20, 1)), -np.eye(60), np.eye(60)])
    exact = linprog(costs, [[1] * 3 + [0] * 120], [capacity], balance, demand.numpy().ravel())
    stock = shop.saa(demand)
    assert stock.sum() <= capacity + 1e-9
    assert shop.cost(stock, demand).mean().item() == pytest.approx(exact.fun)


def test_newsvendor():
    tables, gaps = newsvendor.main(["--quick"])
    cost = {name: row["cost"] for name, row in tables[10].items()}
    assert max(cost["HSD"], cost["ProjectNet"]) < min(cost["two-stage"], cost["SAA"])
    assert -1e-4 <= gaps[20]["gap, %"] <= 0.1


def test_portfolio_keeps_to_its_limit_and_beats_least_squares_at_a_high_degree():
    root, _, returns = portfolio.generate(6, 16, seed=0)
    weights = dslc.compile(portfolio.portfolio(root))(returns).numpy()
    risks = np.linalg.norm(weights @ root.T, axis=1) / np.linalg.norm(root.mean(1))
    np.testing.assert_allclose(risks, portfolio.ALLOWANCE, rtol=1e-6)
    regrets = portfolio.main(["--quick"])[6]
    assert 0 < regrets["through the layer"] < 0.9 * regrets["least squares"]


def test_warcraft_maps_hold_shortest_paths(tmp_path):
    warcraft.write_generated_maps(tmp_path, 5, (8, 1, 1))
    maps, cells = warcraft.read_maps(tmp_path, "train"), np.indices((5, 5)).reshape(2, -1).T
    assert maps.images.shape == (8, 3, 40, 40)
    touching = abs(cells[:, None] - cells).max(-1) == 1
    for weights, path in zip(maps.weights.numpy(), maps.paths.numpy()):
        assert weights @ path == pytest.approx(
            weights[0] + dijkstra(touching * weights, indices=0)[-1], abs=0.02
        )

    problem, visited = warcraft.path_problem(5)
    layer, broken = dslc.compile(problem, variables=visited), maps.paths.clone()
    broken[:2, 5:10], broken[2:4] = 0, 1  # cheap masks without a path, and dear ones with one
    assert warcraft.optimal_share(layer, maps.paths, maps) == 100
    assert warcraft.optimal_share(layer, broken, maps) == 50


def test_warcraft():
    shares = {name: row["optimal paths, %"] for name, row in warcraft.main(["--quick"]).items()}
    assert len(shares) == 6 and min(shares["HSD"], shares["black box"], shares["ProjectNet"]) > 30


def test_polytope_nears_the_optimum_at_and_beyond_the_fitted_steps(tmp_path):
    results = polytope.main(["--quick", "--plot", str(tmp_path / "figure.png")])
    assert all(-1e-3 <= results[steps]["regret, %"] < 0.2 * results[1]["regret, %"] for steps in (7, 15))
    assert (tmp_path / "figure.png").stat().st_size


def test_matching_gains_from_fitting(tmp_path):
    results = matching.main(["--quick", "--plot", str(tmp_path / "figure.png")])
    assert 0 <= results[5]["ProjectNet"] < results[5]["PGD"]
    assert (tmp_path / "figure.png").stat().st_size
