"""Trials as MLflow child runs. They are a study's only storage, so every trial in the UI counts when it is resumed."""

import inspect
import json
from collections import Counter
from collections.abc import Mapping, Sequence

import pandas as pd
import xxhash

import zoo
from pipelines import tracking
from pipelines.reports.genes import build_score_table, export_gene_table
from zoo.ensemble.search import Trial
from zoo.models.family import Family

STUDY_KEY_TAGS = ("training", "landmarks", "truth", "groups", "align", "seed")  # those that affect a trial's score


class TrialStore:
    """The trials of a tuning run, `parent`, starting with the finished trials of earlier runs of the same studies."""

    def __init__(
        self,
        parent: tracking.Run,
        lookup_tags: Mapping[str, str],
        families: Sequence[Family],
        target_genes: pd.DataFrame | None,
    ) -> None:
        self._parent, self._target_genes = parent, target_genes
        self._study_keys = {family.name: _compute_study_key(lookup_tags, family) for family in families}
        runs = [
            run
            for study_key in self._study_keys.values()
            for run in reversed(tracking.find_finished_runs(job="trial", study=study_key))
        ]
        for run_id in parent.adopt_orphans(runs) or []:
            parent.add_run_link(f"Earlier trials ({run_id[:8]})", run_id)
        self.trials = [_parse_trial(run.data.params["family"], run.data.tags["genezoo.trial"]) for run in runs]

    def add(self, trial: Trial) -> None:
        self.trials.append(trial)
        name = f"{trial.family} {Counter(each.family for each in self.trials)[trial.family]}"
        metrics = {"seconds": trial.seconds}
        tags = {"genezoo.job": "trial", "genezoo.study": self._study_keys[trial.family]}
        with self._parent.start_child_run(name, bool(trial.error), trial.seconds) as run:
            if trial.gene_scores:
                table = build_score_table(trial.gene_scores, self._target_genes)
                run.log_artifacts(export_gene_table(table))
                metrics |= table.drop(columns="gene").mean().add_prefix("validation_").to_dict()
                tags["genezoo.trial"] = json.dumps(
                    {"params": trial.params, "seconds": trial.seconds, "score": trial.score}
                )
            else:
                run.add_description(f"Failed: {trial.error}")
                tags |= {"genezoo.error": str(trial.error), "mlflow.note.content": run.paragraphs[-1]}
            run.log({**trial.params, "family": trial.family}, metrics, tags)


def _parse_trial(family_name: str, tag: str) -> Trial:
    stored = json.loads(tag)
    return Trial(family_name, stored["params"], stored["seconds"], stored["score"])


def _compute_study_key(lookup_tags: Mapping[str, str], family: Family) -> str:
    """The key covers the family's source code, so that the trials of an edited family are not reused."""
    source_code = inspect.getsource(inspect.getmodule(family) or type(family))
    parts = [zoo.__version__, family.name, source_code, *(lookup_tags[name] for name in STUDY_KEY_TAGS)]
    return xxhash.xxh3_128_hexdigest(json.dumps(parts).encode())
