"""Format test results as text and tables, for a terminal, card or page."""

from collections.abc import Iterator

from speechbrain_privacy.evaluation.verdict import (
    BACKGROUND_BASELINE,
    Results,
    find_confounded_metric,
    get_audio_kind,
    get_background_results,
    get_verdict,
    is_explained_by_conditions,
)
from speechbrain_privacy.formats.results import (
    BETTER_THAN_CHANCE,
    NO_BETTER_THAN_CHANCE,
    NOT_TESTED,
    TOO_FEW_SPEAKERS,
)
from speechbrain_privacy.utils.templates import render_paragraph
from speechbrain_privacy.utils.text_formatting import Block, Table, join_names

METRICS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "macro_f1": "Macro-F1",
    "auc": "AUC",
    "ece": "ECE",
    "mae": "MAE",
    "rmse": "RMSE",
    "ccc": "CCC",
}
BASELINE_TITLES = {
    "age_and_sex": "Age and sex",
    BACKGROUND_BASELINE: "Length and background",
}
DECIMAL_METRICS = ("auc", "ece", "mae", "rmse", "ccc", "correlation")
"""The metrics that are not percentages."""
MATCHED_METRICS = {"auc": "AUC", "correlation": "correlation"}
_INPUT_TITLES = {"voice": "Voice", "words": "Words", "voice_and_words": "Both"}
_SIGNIFICANCE_TITLES = {
    BETTER_THAN_CHANCE: "Significant",
    NO_BETTER_THAN_CHANCE: "Not significant",
    TOO_FEW_SPEAKERS: "Too few speakers to test",
}


def format_summary(results: Results) -> list[Block]:
    """Return the verdict paragraph, followed by the metric tables."""
    return [*format_verdict(results), *format_details(results)]


def format_verdict(results: Results) -> Iterator[str]:
    """Yield the verdict paragraph, unless the model was not tested."""
    if (verdict := get_verdict(results)) != NOT_TESTED:
        yield render_paragraph(
            "results_verdict.txt",
            results=results,
            verdict=verdict,
            audio_kind=get_audio_kind(results),
            confounded_metric=find_confounded_metric(results),
            background_results=get_background_results(results),
            is_explained_by_conditions=is_explained_by_conditions(results),
            matched_metric=get_matched_metric(results),
            matched_titles=MATCHED_METRICS,
            join_names=join_names,
            baseline_titles=BASELINE_TITLES,
            format_metric=format_metric,
        )


def format_details(results: Results) -> Iterator[Block]:
    """Yield the metric tables of ``results``, each after its caption."""
    yield from _format_matched_results(results)
    yield from _format_corpus_results(results)
    audio_kind = get_audio_kind(results)
    metric = "auc" if "accuracy" in results[audio_kind] else "mae"
    if folds := results.get("folds"):
        values = (format_metric(f, audio_kind, metric) or "none" for f in folds)
        yield f"{METRICS[metric]} by fold: {', '.join(values)}."
    if adjusted_verdicts := results.get("voice_adds"):
        yield (
            "Linear baselines that do not use the voice. The last column tests "
            "whether the model predicts the label after adjusting for each."
        )
        table = [["Baseline", METRICS[metric], "Added value of the model"]]
        for name, verdict in adjusted_verdicts.items():
            value = format_metric(results, name, metric)
            significance = _SIGNIFICANCE_TITLES[verdict]
            table.append([BASELINE_TITLES[name], value, significance])
        yield table
    if "words" in results:
        yield (
            "The voice and the words: one linear model, fitted to each input "
            "on the same training speakers, and tested on clear audio."
        )
        names = [metric] + (["recall"] if metric == "auc" else [])
        yield [["Input", *(METRICS[name] for name in names)]] + [
            [title, *(format_metric(results, key, name) for name in names)]
            for key, title in _INPUT_TITLES.items()
        ]
    if results.get("groups"):
        yield f"Subgroups of five or more speakers, on {audio_kind} audio:"
        yield _build_subgroup_table(results, metric)
    for corpus_results in results.get("corpora", ()):
        yield from _format_corpus_results(corpus_results)


def get_matched_metric(results: Results) -> str:
    """Return the key of the matched metric for the task of ``results``."""
    return "auc" if results.get("counts") else "correlation"


def format_metric(
    results: Results, predictor: str, name: str, with_interval: bool = True
) -> str:
    """Format metric ``name`` of ``predictor``; return "" if it is undefined."""
    if name not in results[predictor]:
        return ""
    is_decimal = name.partition("_")[0] in DECIMAL_METRICS
    scale, digits, suffix = (1, 2, "") if is_decimal else (100, 1, "%")
    text = f"{scale * results[predictor][name]:.{digits}f}{suffix}"
    interval = results["intervals"].get(predictor, {}).get(name)
    if with_interval and interval:
        low, high = (f"{scale * limit:.{digits}f}" for limit in interval)
        text += f" ({low} to {high})"
    return text


def _format_matched_results(results: Results) -> Iterator[Block]:
    """Yield the adjustment, and each predictor's matched metric."""
    if names := results.get("adjusted_for"):
        yield (
            f"Training weighted the speakers so that {join_names(names)} did "
            "not predict the label."
        )
    matched, metric = results.get("matched", {}), get_matched_metric(results)
    titles = {"clear": "Clear", "protected": "Protected", **BASELINE_TITLES}
    rows = [
        [title, format_metric(matched, name, metric)]
        for name, title in titles.items()
        if matched.get(name)
    ]
    if rows:
        yield (
            f"Matched on {join_names(matched['matched_on'])}: only speakers in "
            "the same stratum are compared, and "
            f"{matched['speakers']:,} have a counterpart there."
        )
        yield [["", f"Matched {MATCHED_METRICS[metric]}"], *rows]


def _build_subgroup_table(results: Results, main_metric: str) -> Table:
    names = [main_metric]
    if labels := results.get("counts"):
        is_binary = len(labels) == 2
        names += ["sensitivity", "specificity"] if is_binary else ["recall"]
    columns = {METRICS[name]: (get_audio_kind(results), name) for name in names}
    if "age_and_sex" in results:
        title = f"Age and sex: {METRICS[main_metric]}"
        columns[title] = ("age_and_sex", main_metric)
    table = [["Subgroup", "Speakers", *columns]]
    for title, group in results["groups"].items():
        cells = [format_metric(group, *column) for column in columns.values()]
        table.append([title, f"{group['speakers']:,}", *cells])
    return table


def _format_corpus_results(results: Results) -> Iterator[Block]:
    """Yield a description of the test set, and the table of its metrics."""
    yield render_paragraph("results_test_set.txt", results=results)
    names = results["baseline"].keys() | results[get_audio_kind(results)].keys()
    if "specificity" in names:  # These two equal the PPV and the sensitivity.
        names -= {"precision", "recall"}
    titles = {
        "clear": "Clear",
        "protected": "Protected",
        "baseline": "Majority class" if "accuracy" in names else "Mean",
    }
    if "aggregation" in results:  # "clear" repeats the selected one.
        del titles["clear"]
        aggregations = {"average": "Weight average", "ensemble": "Ensemble"}
        aggregations[results["aggregation"]] += " (the model)"
        titles = aggregations | titles
    if results["strength"]:
        titles["protected"] += f", strength {results['strength']:g}"
    titles = {key: title for key, title in titles.items() if key in results}
    rows = [
        [title, *(format_metric(results, key, name) for key in titles)]
        for name, title in METRICS.items()
        if name in names
    ]
    yield [["", *titles.values()], *rows]
