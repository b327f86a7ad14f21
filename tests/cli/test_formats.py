"""One table means the same in every format: its numbers, its labels, its gaps and its units."""

import gzip
import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from file_formats import WRITERS, as_text, cohort

import fastme
from fastme import DataWarning, InputError
from fastme.cli import main
from fastme.cli.files.reading import READERS, read_table
from fastme.cli.files.source import Source
from fastme.cli.parser import FORMATS

SAMPLES = Path(__file__).parents[3] / "shared" / "data" / "files"
COHORT, LABELS = cohort(300)
SMALL = pd.DataFrame({"y": [1, 0, 1, 0], "x": [0.5, -1.25, 2.125, 3.5]})
with_value_labels = pytest.mark.parametrize("suffix", ["dta", "sav"])


@pytest.fixture
def saved(tmp_path):
    def saved(suffix, frame, labels=None):
        WRITERS[suffix](frame, path := tmp_path / f"data.{suffix}", labels or {})
        return path

    return saved


def read(path, *wanted, categorical=(), **options):
    return read_table(Source(path, **options), wanted, categorical)[0]


def sample(name):
    if not SAMPLES.exists():
        pytest.skip("the sample files aren't beside the checkout")
    return SAMPLES / name


def test_every_format_has_a_reader():
    assert READERS.keys() == FORMATS.keys()


@pytest.mark.parametrize("suffix", WRITERS)
def test_one_cohort_gives_the_same_draws_from_every_format(saved, tmp_path, suffix):
    out, formula = tmp_path / "draws.csv", "died ~ sbp + age + smokes"
    flags = f"--family logistic --replicates sbp=sbp1,sbp2 --seed 1 --chains 1 --draws-out {out}"
    assert main(["fit", str(saved(suffix, COHORT, LABELS)), formula, *flags.split()]) == 0
    coded = COHORT.assign(died=COHORT["died"] == 1, smokes=COHORT["smokes"] - 1).dropna(
        subset="smokes"
    )
    errors = {"sbp": fastme.Replicates("sbp1", "sbp2")}
    fit = fastme.fit(formula, coded, family="logistic", errors=errors, seed=1, chains=1)
    found = pd.read_csv(out)
    assert "smokes[T.Yes]" in found
    np.testing.assert_array_equal(found.iloc[:, :-2].T, [d[0] for d in fit.draws.values()])


@pytest.mark.parametrize("suffix", [s for s in WRITERS if s not in ("csv", "txt")])
def test_a_damaged_file_is_called_so(saved, suffix):
    path = saved(suffix, COHORT, LABELS)
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(InputError, match=r"damaged|no column|holds no table"):
        read(path, "age")


@pytest.mark.parametrize("suffix", ["xlsx", "dta", "sav", "xpt", "rds", "parquet", "fits"])
def test_names_are_matched_and_a_spoilt_cell_is_placed(saved, suffix):
    table = read(saved(suffix, SMALL.rename(columns=str.upper)), "x", "y")
    np.testing.assert_array_equal(table, SMALL[["x", "y"]])
    with pytest.raises(InputError, match=f"Row {3 + (suffix == 'xlsx')} of column 'x' holds 'two'"):
        read(saved(suffix, SMALL.assign(x=["0.5", "1", "two", "3"])), "x")


@pytest.mark.parametrize("suffix", WRITERS)
def test_the_users_own_gaps_by_code_and_by_label(saved, suffix):
    frame = pd.DataFrame({"x": [1.5, -99.5, 2, 3], "g": [1, 2, 3, 1]})
    path = saved(suffix, frame, {"g": {1: "a", 2: "b", 3: "Refused"}})
    table = read(path, "x", "g", missing=["-99.5", "Refused"])
    np.testing.assert_array_equal(table["x"], [1.5, np.nan, 2, 3])
    assert table["g"].cat.codes.tolist() == [0, 1, -1, 0]


def test_a_code_matches_its_float32(saved):
    path = saved("dta", pd.DataFrame({"x": np.array([1.5, -99.9], "f4")}))
    assert read(path, "x", missing=["-99.9"])["x"].isna().tolist() == [False, True]


def test_any_format_may_be_compressed_or_piped(saved, tmp_path, monkeypatch):
    content = saved("sav", SMALL).read_bytes()
    (packed := tmp_path / "data.SAV.gz").write_bytes(gzip.compress(content))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    for table in (read(packed, "y", "x"), read(Path("-"), "y", "x", format="sav")):
        np.testing.assert_array_equal(table, SMALL)


def test_a_missing_library_is_named(saved, monkeypatch):
    path = saved("xpt", SMALL)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match="pip install pyreadstat"):
        read(path, "x")


ENDS = {1: "Not at all", 5: "Very"}
# The codes, their labels, the command's options, and the values or levels expected.
LABELLED = {
    "in the order of the codes": ([2, 1, 2], {1: "low", 2: "high"}, {}, ["high", "low", "high"]),
    "two codes, one label": ([1, 2, 3], {1: "Yes", 2: "No", 3: "No"}, {}, ["Yes", "No", "No"]),
    "a scale's ends": ([1, 2, 3, 4, 5], ENDS, {}, [1, 2, 3, 4, 5]),
    "a slider's ends": ([0, 0.4, 9.5, 10], {0: "No pain", 10: "Worst"}, {}, [0, 0.4, 9.5, 10]),
    "numerals between": ([1, 2, 4, 5], ENDS | {2: "2", 4: "4"}, {}, [1, 2, 4, 5]),
    "an unused label": ([31, 45], {-9: "Refused"}, {}, [31, 45]),
    "missing by code": ([31, -9, 45], {-9: "Refused"}, {"missing": ["-9"]}, [31, None, 45]),
    "missing by label": ([31, 99, 45], {99: "DK"}, {"missing": ["DK"]}, [31, None, 45]),
    "a factor's missing code": (
        [1, -9, 2], {1: "Yes", 2: "No", -9: "Refused"}, {"missing": ["-9"]}, ["Yes", None, "No"],
    ),
    "codes asked for": ([70, 90], {90: "90 or older"}, {"codes": ["v"]}, [70, 90]),
    "declared a factor": ([0, 1, 3], {0: "none"}, {"categorical": ["v"]}, ["none", "1", "3"]),
}  # fmt: skip


@with_value_labels
@pytest.mark.parametrize(
    ("codes", "labels", "options", "expected"), LABELLED.values(), ids=LABELLED
)
def test_value_labels(saved, suffix, codes, labels, options, expected):
    column = read(saved(suffix, pd.DataFrame({"v": codes}), {"v": labels}), "v", **options)["v"]
    assert [None if pd.isna(value) else value for value in column] == expected
    if isinstance(expected[0], str):
        by_code = [level for _, level in sorted(zip(codes, expected, strict=True)) if level]
        assert list(column.cat.categories) == list(dict.fromkeys(by_code))
    else:
        assert column.dtype.kind in "if"


@with_value_labels
@pytest.mark.parametrize(
    ("codes", "labels"),
    [
        ([31, 99, 45], {99: "refused"}),
        ([97, 98, 96], {98: "verweigert"}),
        ([2, 9, 4, 5], ENDS | {9: "sans avis"}),
        ([1, 9, 8], {0: "None", 9: "Keine Angabe"}),
        ([2, 5, 3, 4], {1: "Never", 5: "Don't know"}),
    ],
)
def test_a_label_that_may_mark_a_gap_is_not_guessed(saved, suffix, codes, labels):
    with pytest.raises(InputError, match=rf"Row 2 .*code {codes[1]}\), .*--missing.*--codes"):
        read(saved(suffix, pd.DataFrame({"v": codes}), {"v": labels}), "v")


def test_spss_declares_its_own_missing_codes(tmp_path):
    frame = pd.DataFrame({"age": [31, 99, 45], "sex": ["m", "f", "x"]})
    pyreadstat.write_sav(
        frame,
        path := tmp_path / "data.sav",
        variable_value_labels={"age": {99: "Refused"}, "sex": {"m": "Male", "f": "Female"}},
        missing_ranges={"age": [99], "sex": ["x"]},
    )
    table = read(path, "age", "sex")
    np.testing.assert_array_equal(table["age"], [31, np.nan, 45])
    assert table["sex"].tolist() == ["Male", "Female", np.nan]


def test_a_stata_year_is_a_number_and_a_date_is_refused(tmp_path):
    dates = pd.to_datetime(["1999-01-01", "2004-01-01"])
    frame, path = pd.DataFrame({"year": dates, "day": dates}), tmp_path / "data.dta"
    frame.to_stata(path, write_index=False, convert_dates={"year": "ty", "day": "td"})
    assert read(path, "year")["year"].tolist() == [1999, 2004]
    with pytest.raises(InputError, match="'day' holds dates"):
        read(path, "day")


@pytest.mark.parametrize("name", ["tagged-na-double.dta", "tagged-na-int.dta"])
def test_a_label_on_a_missing_code_leaves_a_number_a_number(name):
    np.testing.assert_array_equal(read(sample(name), "x")["x"], [1, 2, 3, 4, 5, *[np.nan] * 3])


@pytest.mark.parametrize(("name", "dot"), [("iris.sas7bdat", "_"), ("iris.sav", ".")])
def test_fishers_irises(name, dot):
    table = read(sample(name), f"Sepal{dot}Length", "Species")
    means = table.groupby("Species", observed=True)[f"Sepal{dot}Length"].mean()
    np.testing.assert_allclose(means, [5.006, 5.936, 6.588])  # Fisher (1936)


def test_files_that_sas_and_spss_wrote():
    for name in ("sample.xpt", "sample.zsav"):
        assert read(sample(name), "mynum")["mynum"].tolist() == [1.1, 1.2, -1000.3, -1.4, 1000.3]
        with pytest.raises(InputError, match="Row 1 of column 'mydate' holds '2018-05-06'"):
            read(sample(name), "mydate")
    assert read(sample("sample.zsav"), "myord")["myord"].tolist()[:3] == ["low", "medium", "high"]


# What R 4.2 and haven 2.5 wrote for: saveRDS(tibble(
#     said = labelled_spss(c(1, 2, 9), c(Yes = 1, No = 2, DK = 9), na_values = 9),
#     age = labelled(c(31, tagged_na("a"), 45), c(Refused = tagged_na("a"))),
#     visits = c(1L, NA, 3L), ill = c(TRUE, NA, FALSE), site = c("a", NA, "b"),
#     day = as.Date("2020-01-01") + 0:2), compress = "xz")
FROM_HAVEN = """
fd377a585a0000016922de360200210116000000742fe5a3e0033d013b5d002c027c19f9aff41d3b9e98357eead0f421
4db34552c6bd9a3d150486e913a647aca4a2b888f6a208194a72a21b2447abd1adbcf8dfbe6450b38ef401d9ad788bd4
c8f654b4897e6ea9514d8acb890bd64cc4235b48ea6867bd4b008dd9d80a16a4672984c8ef9dc9d4cae90392fae981e1
0667b929ce5de7579902dad22d5b58b9673890fbdac2c0435364dd337ea1405447df0bf22a8b531c511afc740eae4134
a0b9507a395d0f54c7298570e687c6653e4fcef767c6952fe94bb3f39d5bffa038da8946b968ac0eb5290a94186e1d8c
14fe8f60ca22afa4568260f757b0599e11a5f322bd8c8d1d09fb476aa3760dfacd61b12d26f4993fdeb16afe68b6c025
9acbac02b03ff1fc658ae9e8e3e6e8e27bb2b822af964854230ab68a77b6241a0b02e85ce9395cc285fa5560847a7f69
afc71ba29e825ae1b10000009abcea360001d302be06000027ac1fd43e300d8b020000000001595a
"""


def test_what_haven_keeps_in_an_rds_file(tmp_path):
    (path := tmp_path / "data.rds").write_bytes(bytes.fromhex(FROM_HAVEN))
    table = read(path, "said", "age", "visits", "ill", "site").astype(object)
    assert table.where(table.notna(), None).to_numpy().T.tolist() == [
        ["Yes", "No", None], [31, None, 45], [1, None, 3], [True, None, False], ["a", None, "b"],
    ]  # fmt: skip
    with pytest.raises(InputError, match="'day' holds dates"):
        read(path, "day")


@pytest.mark.parametrize("suffix", ["fits", "vot", "ipac", "mrt", "ecsv"])
def test_the_command_converts_error_bars_to_their_values_unit(tmp_path, capsys, suffix):
    data = fastme.simulate.error_bars(300, seed=1).data.round(4)
    table = Table({"y": data["y"], "x": 1000 * data["x"], "bar": data["x_err"]})
    table["x"].unit, table["bar"].unit = "m/s", "km/s"
    kind = {"fits": "fits", "vot": "votable"}.get(suffix, f"ascii.{suffix}")
    table.write(path := tmp_path / f"data.{suffix}", format=kind)
    assert main(["fit", str(path), "y ~ x", "--sd", "x=bar", "--seed", "1", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["summary"]["x"]
    plain = fastme.fit("y ~ x", data, errors={"x": fastme.Known(sd="x_err")}, seed=1)
    assert 1000 * found["mean"] == pytest.approx(plain.draws["x"].mean(), abs=6000 * found["mcse"])


def test_the_fits_table_with_the_columns_is_found(tmp_path):
    first = Table({"y": [1.0, 2.0]})
    second = Table({"y": [3.0, 4.0], "n": MaskedColumn([5, 6], mask=[0, 1], fill_value=-32768)})
    parts = [fits.PrimaryHDU(), fits.table_to_hdu(first), fits.table_to_hdu(second)]
    fits.HDUList(parts).writeto(path := tmp_path / "data.fits")
    np.testing.assert_array_equal(read(path, "y", "n"), [[3, 5], [4, np.nan]])
    with pytest.raises(InputError, match="'1' and '2' both have"):
        read(path, "y")
    assert read(path, "y", sheet="2")["y"].tolist() == [3, 4]


def test_a_null_among_fits_truth_values(saved):
    path = saved("fits", SMALL)
    Table({"b": [True, False, True]}).write(path, overwrite=True)
    path.write_bytes(path.read_bytes().replace(b"TFT\0", b"TF\0\0"))
    assert read(path, "b")["b"].tolist() == [True, False, pd.NA]


def test_a_comment_in_a_table_that_starts_in_a_later_column(tmp_path):
    frame = pd.DataFrame({"id": ["a", "#b", "c", "d"], "x": [1, 90, 2, 4]})
    frame.to_excel(path := tmp_path / "book.xlsx", index=False, startcol=1)
    with pytest.warns(DataWarning, match="row 3, commented out"):
        assert read(path, "x")["x"].tolist() == [1, 2, 4]


def test_a_journals_table_under_another_name_points_to_its_format(saved, tmp_path):
    path = saved("mrt", SMALL).rename(tmp_path / "datafile1.txt")
    with pytest.raises(InputError, match="--format mrt"):
        read(path, "y", "x")
    np.testing.assert_array_equal(read(path, "y", "x", format="mrt"), SMALL)


def test_a_parquet_index_is_a_column(tmp_path):
    SMALL.set_index("x").to_parquet(path := tmp_path / "data.parquet")
    np.testing.assert_array_equal(read(path, "y", "x"), SMALL)


def test_the_sheet_with_the_columns_is_found(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"y": ["is the outcome"]}).to_excel(book, sheet_name="notes")
        SMALL.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
    table = read(path, "y", "x")
    np.testing.assert_array_equal(table, SMALL)
    assert table.index.tolist() == [4, 5, 6, 7]
    with pytest.raises(InputError, match="--sheet"):
        read(path, "y")
    assert read(path, "y", sheet="data")["y"].tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("cell", ["#DIV/0!", pd.Timestamp("2024-03-01"), True])
def test_a_spoilt_workbook_cell_is_not_taken_for_a_gap_or_a_number(saved, cell):
    with pytest.raises(InputError, match="Row 3 of column 'x'"):
        read(saved("xlsx", SMALL.assign(x=[1, cell, 2.0, 3.0])), "x")


@pytest.mark.parametrize("name", ["Total", "Mean", "#N99"])
def test_a_workbooks_last_row_may_be_no_observation(saved, name):
    frame = as_text(COHORT, LABELS)
    extra = pd.DataFrame({"id": [name], "age": [16000], "chol": [1500]})
    with pytest.warns(DataWarning, match="Skipped row 302"):
        table = read(saved("xlsx", pd.concat([frame, extra])), "age", "chol")
    np.testing.assert_array_equal(table, COHORT[["age", "chol"]])
