"""Likelihoods, posteriors and EM against enumeration."""

import numpy as np
import pytest

from causal_estimators.hlc._answers._model import Model
from causal_estimators.hlc._fitting._beliefs import Beliefs
from causal_estimators.hlc._fitting._boundaries import Boundaries
from causal_estimators.hlc._fitting._circuit import Circuit
from causal_estimators.hlc._fitting._evidence import observe
from causal_estimators.hlc._search._constants import FINENESS
from tests.hlc.networks import as_table, enumerated, planted, random_case
from tests.reference import latent_tree as oracle

seeds = pytest.mark.parametrize("seed", range(9))
gaps = pytest.mark.parametrize("missing", [0.0, 0.3])


def evaluate(tree, evidence, root=None):
    return Circuit(tree, evidence, tree.centre() if root is None else root).run_em(0.0, 1, 0.0)


def test_a_latent_class_model_worked_by_hand():
    answer = np.array([[0.9, 0.1], [0.2, 0.8]])
    model = Model([2, 2, -1], [answer, answer, np.array([[0.25, 0.75]])])
    rows = np.array([[0, 0], [0, 1], [1, -1], [-1, -1]])
    beliefs = Beliefs.about(model.tree(), as_table(rows, model.tables))
    np.testing.assert_allclose(np.exp(beliefs.log_probability), [0.2325, 0.1425, 0.625, 1])
    np.testing.assert_allclose(beliefs.posteriors[2][0], [27 / 31, 3 / 19, 0.04, 0.25])


@seeds
@gaps
def test_likelihoods_and_posteriors_equal_enumeration(seed, missing):
    model, rows, evidence = random_case(seed, missing)
    chances, beliefs = oracle.joint(model.parents, model.tables), Beliefs(model.tree(), evidence)
    np.testing.assert_allclose(
        beliefs.log_probability, oracle.log_probabilities(chances, rows), atol=1e-11
    )
    for latent in model.latents:
        expected = oracle.posteriors(chances, rows, latent)
        np.testing.assert_allclose(beliefs.posteriors[latent].T, expected, atol=1e-12)
    for column, gap in enumerate(rows.T < 0):
        expected = oracle.posteriors(chances, rows, column)
        np.testing.assert_allclose(beliefs.predict(column).T[gap], expected[gap], atol=1e-12)


@seeds
@gaps
def test_the_root_changes_neither_likelihood_nor_dimension(seed, missing):
    model, rows, evidence = random_case(seed, missing)
    tree, chances = model.tree(), oracle.joint(model.parents, model.tables)
    expected = oracle.log_probabilities(chances, rows) @ evidence.weights
    for root in model.latents:
        assert evaluate(tree, evidence, root) == pytest.approx(expected)
        rooted = Model.from_tree(tree, root)[0]
        assert oracle.dimension(rooted.tables) == tree.dimension()
        again = oracle.log_probabilities(oracle.joint(rooted.parents, rooted.tables), rows)
        assert again @ evidence.weights == pytest.approx(expected)


@seeds
@pytest.mark.parametrize("smoothing", [0.0, 2.0])
def test_one_step_of_em_is_the_textbook_one(seed, smoothing):
    model, rows, evidence = random_case(seed)
    circuit = Circuit(model.tree(), evidence, model.latents[0])
    circuit.run_em(smoothing, 2, 0.0)
    found = circuit.tree()
    counts = oracle.expected_counts(model.parents, model.tables, rows, evidence.weights)
    for node, parent in enumerate(model.parents):
        table = found.marginal(node)[None] if parent < 0 else found.conditional(parent, node)
        expected = counts[node] + smoothing / counts[node].size
        expected /= expected.sum(axis=1, keepdims=True)
        # A level that no row has is not sent to zero at once.
        seen = (expected > 0).all()
        np.testing.assert_allclose(table, expected, atol=1e-10 if seen else 0.1)


@seeds
@gaps
@pytest.mark.parametrize("smoothing", [0.0, 1.0])
def test_em_never_lowers_its_objective_and_reports_its_own_likelihood(seed, missing, smoothing):
    model, rows, evidence = random_case(seed, missing)
    objectives = []
    for n_iter in range(1, 14):
        circuit = Circuit(model.tree(), evidence, model.latents[0])
        fit = circuit.run_em(smoothing, n_iter, 0.0)
        tables = Model.from_tree(circuit.tree(), model.latents[0])[0].tables
        objectives.append(fit + smoothing * sum(np.log(table).mean() for table in tables))
    assert np.diff(objectives).min() > -1e-9
    assert objectives[-1] > objectives[0] + 1
    expected = oracle.log_probabilities(enumerated(circuit.tree()), rows) @ evidence.weights
    assert fit == pytest.approx(expected)


@pytest.mark.compiled
@seeds
def test_em_with_missing_cells_ends_at_a_fixed_point_of_the_textbook_step(seed):
    model, rows, evidence = random_case(seed, missing=0.3, n_rows=200)
    circuit = Circuit(model.tree(), evidence, model.latents[0])
    circuit.run_em(1.0, 5000, 1e-11)
    fitted = Model.from_tree(circuit.tree(), model.latents[0])[0]
    counts = oracle.expected_counts(fitted.parents, fitted.tables, rows, evidence.weights)
    for table, own in zip(fitted.tables, counts, strict=True):
        own = own + 1 / own.size
        np.testing.assert_allclose(table, own / own.sum(axis=1, keepdims=True), atol=1e-4)


@seeds
@gaps
def test_without_pooling_a_region_gains_what_the_whole_tree_gains(seed, missing):
    model, rows, evidence = random_case(seed, missing)
    tree = model.tree()
    boundaries, whole = Boundaries(tree, evidence, 1e12), evaluate(tree, evidence)
    pairs = [[model.parents[latent], latent] for latent in model.latents[1:]]
    for latents in [[latent] for latent in model.latents] + pairs:
        around = boundaries.around(latents).evidence
        circuit = Circuit(tree.region(latents), around, latents[0])
        before, after = circuit.run_em(0.0, 1, 0.0), circuit.run_em(0.0, 6, 0.0)
        assert after > before
        # The region's tables, times the rest of the tree given the region's boundary.
        joints, region = {}, circuit.tree()
        grafted = tree.copy()
        for a, b in tree.walk(latents[0]):
            own = (region if a in latents else tree).conditional(a, b)
            joints[b] = (joints[a].sum(axis=0) if a in joints else region.marginal(a))[
                :, None
            ] * own
            grafted.join(a, b, joints[b])
        chances = oracle.log_probabilities(enumerated(grafted), rows)
        assert chances @ evidence.weights - whole == pytest.approx(after - before)


@pytest.mark.compiled
@pytest.mark.parametrize("size", [2, 3])
def test_pooling_merges_most_rows_and_keeps_what_a_change_costs(size):
    parents = [24 + j // 2 for j in range(4)] + [26] * 10 + [27] * 10 + [-1, 24, 24, 25]
    model = planted(parents, [size] * len(parents), strength=0.5)
    rows = oracle.draw(np.random.default_rng(0), parents, model.tables, 20_000)
    tree, evidence = model.tree(), observe(as_table(rows, model.tables))
    around = Boundaries(tree, evidence, FINENESS).around([24]).evidence
    assert len(around.weights) < 20_000 / 2
    assert around.weights.sum() == 20_000
    for node in tree.joints[24]:
        cut = tree.copy()
        cut.join(24, node, np.outer(tree.marginal(24), tree.marginal(node)))
        pooled = evaluate(tree.region([24]), around) - evaluate(cut.region([24]), around)
        assert pooled == pytest.approx(evaluate(tree, evidence) - evaluate(cut, evidence), rel=0.05)


@pytest.mark.compiled
@pytest.mark.parametrize("n_latents", [1, 40])
def test_two_thousand_columns_do_not_underflow(n_latents):
    parents = [2000 + j % n_latents for j in range(2000)] + [-1, *range(2000, 1999 + n_latents)]
    model = planted(parents, [3] * len(parents), strength=0.3)
    rows = oracle.draw(np.random.default_rng(0), parents, model.tables, 20)
    below = np.zeros((len(parents), len(rows), 3))
    for column, codes in enumerate(rows.T):
        below[parents[column]] += np.log(model.tables[column][:, codes].T)
    for latent in reversed(model.latents):
        message = np.logaddexp.reduce(np.log(model.tables[latent]) + below[latent][:, None], axis=2)
        if parents[latent] >= 0:
            below[parents[latent]] += message
    evidence = observe(as_table(rows, model.tables))
    beliefs = Beliefs(model.tree(), evidence)
    assert np.exp(message).max() == 0
    np.testing.assert_allclose(beliefs.log_probability, message[:, 0])
    assert evaluate(model.tree(), evidence) == pytest.approx(message.sum())
    for posterior in beliefs.posteriors.values():
        np.testing.assert_allclose(posterior.sum(axis=0), 1)


@pytest.mark.compiled
def test_patterns_are_told_apart_when_there_are_too_many_to_index_directly():
    rng = np.random.default_rng(0)
    parents = [4, 4, 5, 5, -1, 4]
    tables = [rng.dirichlet(np.full(n, 0.01), 2) + 1e-9 for n in (3, 3, 200, 200)]
    tables = [table / table.sum(axis=1, keepdims=True) for table in tables]
    tables += [np.array([[0.4, 0.6]]), np.array([[0.7, 0.3], [0.2, 0.8]])]
    rows = oracle.draw(rng, parents, tables, 1000)
    a, b, c, d = (tables[j][:, rows[:, j]] for j in range(4))
    expected = np.log(tables[4][0] @ (a * b * (tables[5] @ (c * d)))).sum()
    evidence = observe(as_table(rows, tables))
    assert evaluate(Model(parents, tables).tree(), evidence, 4) == pytest.approx(expected)
