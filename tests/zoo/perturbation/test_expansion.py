from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.plates import GENES, LANDMARKS, simulate_signatures
from zoo.diagnostics.noise_floor import is_rank_deficient
from zoo.io.reading import load_matrix
from zoo.models.reference.model import ReferenceModel
from zoo.perturbation.expansion import Expansion
from zoo.perturbation.measured_genes import find_measured_rows
from zoo.perturbation.models import load_expansion_model


@pytest.fixture(scope="module")
def measured():
    return simulate_signatures(60)[LANDMARKS]


@pytest.fixture(scope="module")
def expansion(measured):
    return create_expansion(measured[:4])


def create_expansion(signatures, **flags):
    return Expansion.from_signatures(
        replace(load_matrix(signatures, "input"), **flags), load_expansion_model(None), None
    )


def get_mean_expression():
    return ReferenceModel.load_builtin().expression.mean[:978]


@pytest.mark.parametrize("id_column", ["symbol", "ensembl_id"])
def test_output_uses_id_type_of_input(measured, expansion, id_column):
    ids = GENES[id_column].where(GENES[id_column] != "", GENES.index)
    renamed = create_expansion(measured[:4].rename(columns=ids).iloc[:, ::-1])
    np.testing.assert_allclose(renamed.expand_chunk(slice(4)), expansion.expand_chunk(slice(4)), atol=1e-4)
    assert renamed.measured_genes.genes.index.is_unique
    assert ids["10253"] in renamed.measured_genes.genes.index


@pytest.mark.parametrize(
    ("modify", "flags", "expected"),
    [
        (lambda signatures: signatures, {}, 978),
        (lambda signatures: signatures, {"is_differential": True}, 12_328),
        (lambda signatures: signatures.mask(signatures == signatures.iloc[0, -1]), {}, 12_328),
        (lambda signatures: signatures.join(signatures.iloc[:, :2000].add_prefix("99999")), {}, 14_328),
    ],
)
def test_only_complete_l1000_matrix_is_reduced_to_landmarks(modify, flags, expected):
    matrix = replace(load_matrix(modify(simulate_signatures(2)), "input"), **flags)
    assert find_measured_rows(matrix, None).sum() == expected


def test_flags_of_gene_table_do_not_reduce_another_panel():
    panel = simulate_signatures(2).iloc[:, 950:1100]
    assert zoo.expand(panel, genes=GENES.reset_index(drop=True)).genes["measured"].sum() == 150


def test_threaded_chunks_equal_one_chunk(expansion, monkeypatch):
    monkeypatch.setattr("zoo.data.stores.BATCH_VALUE_COUNT", len(GENES))
    chunks, values = zip(*expansion.iter_expanded(), strict=True)
    assert [chunk.start for chunk in chunks] == [0, 1, 2, 3]
    np.testing.assert_allclose(np.hstack(values), expansion.expand_chunk(slice(4)), atol=1e-4)


def test_denoising_changes_only_measured_genes(expansion):
    changes, denoised = (each.expand_chunk(slice(4)) for each in (expansion, replace(expansion, denoise=True)))
    np.testing.assert_array_equal(denoised[978:], changes[978:])
    np.testing.assert_allclose(denoised[:978], expansion.conditional_model.denoise(changes[:978]), atol=1e-5)


def test_ranking_scores_give_landmarks_a_proportionate_share_of_top_ranks(expansion):
    changes = expansion.expand_chunk(slice(4))
    scores = expansion.compute_ranking_scores(changes)
    raw_share, share = (np.mean(np.argsort(-np.abs(each), axis=0)[:100] < 978) for each in (changes, scores))
    assert share < 0.2 < 0.5 < raw_share
    np.testing.assert_array_equal(scores[:978], changes[:978])


def test_linear_weights_approximate_expansion(expansion):
    projection = np.random.default_rng(0).random((200, len(GENES))) < 0.01
    approximation = expansion.compute_linear_weights(projection) @ expansion.read_measured(slice(4))
    expected = projection @ expansion.expand_chunk(slice(4))
    assert np.std(approximation - expected) < 0.35 * np.std(expected)


def test_noise_zero_and_empty_signatures_are_flagged(measured, caplog):
    signatures = measured[:30].copy()
    signatures.iloc[:20] = np.random.default_rng(0).standard_normal((20, 978), np.float32)
    signatures.iloc[20], signatures.iloc[21] = 0, np.nan
    result = zoo.expand(signatures, intervals=True)
    assert result.table["noise"].tolist() == [True] * 22 + [False] * 8
    assert "22 of 30 signatures are noise" in caplog.text
    assert result.iloc[:20, 978:].to_numpy().std() < 0.15
    assert (result.upper.iloc[20] == 0).all()
    assert result.iloc[21].isna().all()


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda changes: changes + get_mean_expression(), "log-scale expression.*genezoo signatures"),
        (lambda changes: changes + get_mean_expression() - get_mean_expression().mean(), "usual levels"),
        (lambda changes: changes.add([0, 0, 8, 0], axis=0), "s2: the values look like"),
        (lambda changes: 2 ** (changes / 2), "ratios"),
        (lambda changes: changes.add_prefix("unknown"), "has 0 of the genes"),
        (lambda changes: changes.to_numpy(), "names no genes"),
        (lambda changes: changes * np.nan, "no signature has"),
    ],
)
def test_input_other_than_changes_is_rejected(measured, corrupt, cause):
    with pytest.raises(zoo.InputError, match=cause):
        create_expansion(corrupt(measured[:4]))


def test_large_one_sided_changes_are_accepted(measured):
    assert not create_expansion(12 * measured[:4] + 8).signatures["noise"].any()


def test_prefiltered_signature_has_no_self_check(measured):
    assert create_expansion(measured[:1], is_prefiltered=True).signatures["self_check"].isna().all()


def test_a_matrix_that_keeps_only_large_changes_has_no_self_check(measured):
    signatures = measured[:2] / measured[:2].std(axis=None)
    assert zoo.expand(signatures.where(signatures.abs() > 1)).self_check.isna().all()
    assert zoo.expand(signatures.iloc[:, :300]).self_check.notna().all()


def test_profiles_of_one_cell_line_are_rejected_even_if_centred():
    rng, mean = np.random.default_rng(0), get_mean_expression()
    profile = 0.4 * (mean - mean.mean()) / mean.std() + rng.standard_normal(978)  # as L1000 Level 3 correlates
    with pytest.raises(zoo.InputError, match="takes changes"):
        zoo.expand(pd.DataFrame(profile + 0.4 * rng.standard_normal((5, 978)), columns=LANDMARKS))


@pytest.mark.parametrize("placeholder", [-666, -99, 9999])
@pytest.mark.parametrize("count", [1, 20, 600, 978])
def test_placeholders_are_rejected_in_any_number(measured, placeholder, count):
    signatures = measured[:2].copy()
    signatures.iloc[1, :count] = placeholder
    with pytest.raises(zoo.InputError, match="s1"):
        zoo.expand(signatures)


@pytest.mark.parametrize("zero_fraction", [0.7, 0.99])
def test_sparse_log_expression_is_rejected(zero_fraction):
    rng = np.random.default_rng(0)
    counts = rng.exponential(20, (5, 978)) * (rng.random((5, 978)) > zero_fraction)
    with pytest.raises(zoo.InputError, match="takes changes"):
        zoo.expand(pd.DataFrame(np.log1p(counts), columns=LANDMARKS))


def test_smoothed_signature_has_no_self_check_or_intervals(measured, caplog):
    signatures = measured[:3].copy()
    signatures.iloc[0] = simulate_signatures(1, noise=0)[LANDMARKS].iloc[0]
    result = zoo.expand(signatures, intervals=True)
    assert result.self_check.isna().tolist() == [True, False, False]
    assert result.lower.iloc[:, 978:].isna().all(axis=1).tolist() == [True, False, False]
    assert np.isfinite(result).all(axis=None)
    assert "1 of 3 signatures lack independent" in caplog.text


def test_low_rank_batch_has_no_self_check(measured):
    left, singular_values, right = np.linalg.svd(measured, full_matrices=False)
    low_rank = pd.DataFrame(left[:, :20] * singular_values[:20] @ right[:20], measured.index, measured.columns)
    assert create_expansion(low_rank).signatures["self_check"].isna().all()
    assert not is_rank_deficient(measured.to_numpy().T)
    assert not is_rank_deficient(np.tile(measured[:5].to_numpy().T, 10))
