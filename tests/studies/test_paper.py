"""Findings, print tables and figures, of studies whose outcome is planted."""

import io
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import recsys
from recsys import studies
from recsys.cli import run
from recsys.errors import DataWarning, InputError
from recsys.studies.designs.sparsity import Sparsity
from recsys.studies.style import image, look

STORED = Path(__file__).parent / "format-1"
DATA = recsys.synthetic(120, 60, 4000)
TRUTH = DATA.frame.groupby(["user", "item"], observed=True)["rating"].mean()
QUICK = {"repeats": 1, "jobs": 1}
AWKWARD = r"=[a]|<b>*c*</b> $x_1$ 5% & #~^\{--"


class Oracle:
    """Predicts each rating too high by `shift`, and by less as the training rows grow."""

    def __init__(self, shift, noise=0.0):
        self.shift = shift
        self.noise = noise

    def fit(self, train):
        self.error = self.shift + 100 / len(train)

    def predict(self, test):
        truth = TRUTH.reindex(pd.MultiIndex.from_frame(test.frame[["user", "item"]])).to_numpy()
        noise = np.random.default_rng(int(100 * self.shift)).normal(size=len(test))
        return truth + self.error + 0.02 * noise + self.noise * (noise - noise.mean())


class Broken(Oracle):
    def fit(self, train):
        raise RuntimeError("boom")


def sparsity(models, **options):
    return studies.sparsity(DATA, models, **{"densities": [0.1, 0.4], **QUICK, **options})


@pytest.fixture(scope="module")
def clear():
    return sparsity({AWKWARD: Oracle(0.9), "good": Oracle(0.5)})


@pytest.fixture(scope="module")
def close():
    return sparsity({"good": Oracle(0.5), "near": Oracle(0.503, noise=0.1), "bad": Oracle(0.9)})


def rendered_rows(markdown):
    page = MarkdownIt("commonmark").enable("table").render(markdown)
    return [re.findall(r"<td[^>]*>(.*?)</td>", row) for row in page.split("<tr>")[2:]]


def all_text(figure):
    return " ".join(text.get_text() for text in figure.texts).replace("\n", " ")


def test_markdown_has_the_best_in_bold_and_names_as_text(clear):
    worse, good = clear.summary["rmse"].to_numpy().reshape(2, 2)
    escaped = AWKWARD.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    assert rendered_rows(clear.table("rmse")) == [
        [escaped, *(f"{value:.4f}" for value in worse)],
        ["good", *(f"<strong>{value:.4f}</strong>*" for value in good)],
    ]
    assert "Held fixed: 120 users; 60 items; the 800 test rows. One repeat." in clear.table()


def test_latex_escapes_names(clear):
    latex = clear.table(format="latex")
    assert r"={[}a{]}\textbar{}\textless{}b\textgreater{}{*}c{*}" in latex
    assert r"\$x\_1\$ 5\% \& \#\textasciitilde{}\textasciicircum{}\textbackslash{}\{-{}- &" in latex
    assert r"Model & 10\% & 40\% \\" in latex
    assert latex.count(r"\textbf") == latex.count(r"\rlap{$^*$}") == 2


def test_csv_has_full_numbers_and_no_formula(clear):
    table = pd.read_csv(io.StringIO(clear.table(format="csv")))
    assert table["model"].tolist() == ["'" + AWKWARD, "good"]
    assert table["mae at density 40%"].tolist() == pytest.approx(clear.summary.query("density == 0.4")["mae"].tolist())
    assert table["mae at density 40%: standing"].tolist() == ["significantly worse", "significantly best"]


def test_a_close_second_takes_the_star_and_the_claim_away(close):
    good, near, bad = rendered_rows(close.table())
    assert all(cell.endswith("</strong>") for cell in good[1:])
    assert all(cell.endswith("†") for cell in near[1:])
    assert all(cell[-1].isdigit() for cell in bad[1:])
    assert close.findings[0].endswith("goes to good in 2. In none is the lead over every other model significant.")


def test_findings_give_the_winner_and_the_trend(clear):
    tally, where, trend, _ = clear.findings
    assert tally.endswith("The lead over every other model is significant for good in 2.")
    assert where == "With 120 users and 60 items, the best is good at 10% and 40% density (a significant lead)."
    first, last = clear.summary.query("model == 'good'")["mae"]
    assert f"the MAE of good goes from {first:.4f} to {last:.4f}" in trend
    assert trend.endswith("a gain for every model.")


def test_higher_is_better_for_lists():
    study = sparsity(["popular", "ease"], metric="ndcg", top=5, densities=[0.02, 0.05])
    assert (study.best["model"] == "popular").all()
    assert "the highest NDCG@5 goes to popular in 2" in study.findings[0]
    assert rendered_rows(study.table())[0][1].startswith("<strong>")
    assert "lists of 5" in all_text(study.figures("recall")["density"])
    assert "not tested" in study.table("coverage")


def test_ties_and_failures_are_said():
    with pytest.warns(DataWarning, match="boom"):
        study = sparsity({"a": "baseline", "b": "baseline", "broken": Broken(0)})
    assert study.findings[0] == "The study is incomplete: 2 of 6 cells failed or have not run."
    assert "a tie of a and b in 2" in study.findings[1]
    a, b, broken = rendered_rows(study.table())
    assert a[1:] == b[1:]
    assert broken == ["broken", "\N{EN DASH}", "\N{EN DASH}"]
    with pytest.raises(InputError, match="broken has no results"):
        study.figures(reference="broken")


def test_a_study_in_which_all_failed_still_saves(tmp_path):
    with pytest.warns(DataWarning, match="boom"):
        study = sparsity({"broken": Broken(0)}, out=tmp_path)
    assert "2 of 2 cells failed" in (tmp_path / "report.html").read_text("utf-8")
    assert "2 of 2 cells failed" in study._repr_html_()
    with pytest.raises(InputError, match="no results"):
        study.table()


@pytest.mark.slow
def test_findings_separate_side_features_from_time():
    data = recsys.synthetic(300, 200, 24_000)
    study = studies.cold_start(data, ["fm:rank=4:epochs=15"], new=["users"], known=[0], repeats=3, jobs=1)
    ids, no_time, full = study.summary["mae"]
    text = " ".join(study.findings)
    gain = f"a significant gain at 0 known rows (MAE {no_time - ids:+.4f})"
    assert f"side features to fm-ids:rank=4:epochs=15 brings {gain}" in text
    assert re.search(rf"time to fm-no-time:rank=4:epochs=15 brings [\w ]+ \(MAE .{abs(full - no_time):.4f}", text)


def test_the_notebook_shows_findings_and_the_table(clear):
    page = clear._repr_html_()
    assert clear.findings[0] in page
    assert f"<strong>{clear.best['mae'][0]:.4f}</strong>*" in page
    assert "<b>" not in page


def test_differences_are_from_the_reference_and_filled_where_significant(close):
    axes = close.figures(reference="near")["differences"].axes[0]
    means = close.summary.pivot(index="density", columns="model", values="mae")
    for line, model in zip(axes.lines, ["good", "bad"], strict=False):
        np.testing.assert_allclose(line.get_ydata(), means[model] - means["near"])
    good_marks, bad_marks = axes.collections[1::2]
    assert (good_marks.get_facecolors() == 1).all()
    assert (bad_marks.get_facecolors() == bad_marks.get_edgecolors()).all()


def test_ticks_are_at_the_measured_points():
    axes = sparsity("baseline", densities=[0.013, 0.07, 0.4, 0.4001]).figures()["density"].axes[0]
    np.testing.assert_array_equal(axes.get_xticks(), axes.lines[0].get_xdata())
    assert [label.get_text() for label in axes.get_xticklabels()] == ["1.3%", "7%", "40%", "40.01%"]


def test_many_series_differ_without_their_colours():
    assert len({look(number)["marker"] for number in range(14)}) == 14
    assert len({(look(number)["marker"], look(number)["linestyle"]) for number in range(70)}) == 70


def test_twelve_long_names_stay_inside_the_figure_and_off_the_axes():
    models = {f"model {number}:" + "a_setting=$1$:" * number: Oracle(number / 10) for number in range(12)}
    for figure in sparsity(models).figures("rmse").values():
        figure.draw_without_rendering()
        boxes = [artist.get_tightbbox() for artist in (*figure.legends, *figure.texts, figure.axes[0])]
        assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_a_pdf_embeds_truetype_even_if_the_user_saves_it(clear):
    figure = clear.figures("rmse")["density"]
    saved = io.BytesIO()
    figure.savefig(saved, format="pdf")
    for pdf in (saved.getvalue(), image(figure, "pdf")):
        assert b"/FontFile2" in pdf
        assert b"/Type3" not in pdf


def test_maps_put_each_value_in_its_cell():
    models = {"bad": Oracle(0.9), "good": Oracle(0.5)}
    sizes = {"user_counts": [60, 120], "item_counts": [30, 60]}
    assert "map" not in sparsity(models, **sizes).figures()
    study = sparsity(models, **sizes, grid=True)
    figures = study.figures()
    cells = [text for text in figures["map"].axes[0].texts if re.fullmatch(r"\d\.\d+", text.get_text())]
    cells.sort(key=lambda text: (-text.get_position()[1], text.get_position()[0]))  # as one reads
    expected = study.summary.sort_values(["model", "users", "density", "items"], ascending=[True, False, True, True])
    assert [text.get_text() for text in cells] == [f"{value:.3f}" for value in expected["mae"]]
    assert [text.get_text() for text in figures["winners"].legends[0].texts] == ["good"]
    assert len(rendered_rows(study.table())) == 4 * (1 + len(models))


@pytest.mark.parametrize("kind", ["sparsity", "cold-start", "solvers", "ablation"])
def test_a_released_folder_is_redrawn(kind, tmp_path, capsys):
    folder = shutil.copytree(STORED / kind, tmp_path / kind)
    assert run(["study", "report", str(folder), "--metric", "rmse"]) == 0
    assert "RMSE" in capsys.readouterr().out
    figure = "density" if kind == "sparsity" else kind
    assert {path.stem for path in folder.glob("*.pdf")} == {figure, "differences"}
    assert "RMSE" in (folder / "table.tex").read_text("utf-8")
    assert (folder / "study.json").read_bytes() == (STORED / kind / "study.json").read_bytes()


@pytest.mark.parametrize("option", ["--metric", "--reference"])
def test_an_unknown_name_is_refused_before_anything_is_written(option, tmp_path, capsys):
    assert run(["study", "report", str(STORED / "sparsity"), option, "nope", "--out", str(tmp_path / "out")]) == 1
    assert "'nope'" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_users_files_are_never_replaced(clear, tmp_path):
    released = shutil.copytree(STORED / "sparsity", tmp_path / "released")
    for study, folder, name in (
        (clear, tmp_path, "density.png"),
        (studies.load_study(released), released, "table.tex"),
    ):
        (folder / name).write_text("mine")
        with pytest.raises(InputError, match=f"{name} that is not this study's"):
            study.save(folder)
        assert (folder / name).read_text() == "mine"
        assert not (folder / "report.html").exists()


@pytest.mark.slow
def test_saving_again_replaces_only_the_studys_own_files(clear, tmp_path):
    (tmp_path / "map.png").write_text("mine")
    clear.save(tmp_path)
    sparsity("baseline").save(tmp_path, "rmse")
    assert (tmp_path / "table.md").read_text("utf-8").startswith("RMSE")
    assert not (tmp_path / "differences.pdf").exists()
    assert (tmp_path / "map.png").read_text() == "mine"
    with pytest.raises(InputError, match="not this study's"):
        sparsity("baseline", seed=1).save(tmp_path)


def test_a_model_that_fails_in_its_hard_repeats_is_not_significantly_best():
    class Uneven(Oracle):
        """Does far worse in its second repeat, or fails there."""

        def __init__(self, shift, fails):
            super().__init__(shift)
            self.fails = fails

        def fit(self, train):
            is_hard = train.fingerprint() != easy.fingerprint()
            if is_hard and self.fails:
                raise RuntimeError("boom")
            self.error = self.shift + is_hard

    easy, _ = Sparsity(DATA, densities=[0.1], test_size=0.2, seed=0).split(
        {"density": 0.1, "users": 120, "items": 60}, 0
    )
    with pytest.warns(DataWarning, match="boom"):
        study = sparsity({"good": Uneven(0.2, False), "lucky": Uneven(0.4, True)}, densities=[0.1], repeats=2)
    assert study.best[["model", "clear"]].to_numpy().tolist() == [["lucky", False]]
    assert "significantly best" not in study.table(format="csv")
    assert ",significantly worse" not in study.table(format="csv")


def test_conditions_without_tests_are_named_beside_those_with_them():
    models = {"good": Oracle(0.5), "bad": Oracle(0.9)}
    study = studies.cold_start(DATA, models, new=["users", "items"], known=[0], cohort=0.12, **QUICK)
    assert "With new users, the best is good at 0 known rows (a significant lead)." in study.findings
    assert "With new items, the best is good at 0 known rows (not tested)." in study.findings
    assert "With new items, the differences could not be tested." in study.table()
    assert "With new users, the differences" not in study.table()


def test_the_legend_of_differences_has_no_mark_that_reads_as_significant(close):
    [legend] = close.figures()["differences"].legends
    assert {line.get_markerfacecolor() for line in legend.get_lines()} == {"white"}
