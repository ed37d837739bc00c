"""Migrations of a stored reference model. The first references were saved in format 2."""

from zoo.persistence.migrations.documents import make_record
from zoo.persistence.storage import Document

FORMAT_2_PARAMS = {
    "noise": 2.5,
    "prior_slope": 1.3,
    "study_weight_exponent": 1,
    "pattern_weight": 0.6,
    "iteration_count": 5,
    "gain": 1.02,
    "held_out_variance_ratio": 1,
}


def migrate_format_2(document: Document) -> Document:
    def migrate_factor_model(tag: str, model: Document, **previous_keys: str) -> Document:
        fields = {
            key: make_record("quantised_matrix", value) if isinstance(value, dict) else value
            for key, value in model.items()
        }
        return make_record(tag, fields, std="spread", unique_variance="own", **previous_keys)

    differential = migrate_factor_model("differential_model", document["changes"], std_patterns="spread_patterns")
    fields = {
        "genes": make_record("compressed_gene_table", {"gzip_json": document["genes"]}),
        "differential": differential | {"params": make_record("inference_params", FORMAT_2_PARAMS)},
        "expression": migrate_factor_model("expression_model", document["levels"]),
        "fingerprints": None,
        "metadata": document["about"] | {"signatures": 0},
    }
    return make_record("reference", fields)


MIGRATIONS = {2: migrate_format_2}
