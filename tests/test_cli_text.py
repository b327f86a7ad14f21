"""A file as people save it gives the clean file's table, or a message that names the cause."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fastme import InputError
from fastme.cli.reading import Source, read_table

CLEAN = (
    "y,x,w,group,note\n1,0.5,1200.25,a,p\n0,-1.25,,None,q\n1,2.125,3400.5,café,r\n0,3.5,15,a,s\n"
)
EXPECTED = pd.DataFrame(
    {
        "y": [1, 0, 1, 0],
        "x": [0.5, -1.25, 2.125, 3.5],
        "w": [1200.25, np.nan, 3400.5, 15],
        "group": ["a", "None", "café", "a"],
    }
)
WANTED = list(EXPECTED)
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, wanted=WANTED, categorical=(), name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(Source(path, **options), wanted, categorical)

    return read


def assert_clean(table):
    assert_frame_equal(table.reset_index(drop=True), EXPECTED, check_dtype=False, check_exact=True)
    assert all(table[name].dtype.kind in "if" for name in "yxw")


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": "# " + CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,,,\n"),
    "title": "y by x and w and group\n\nExported,today\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "header case and spaces": " Y ,X , W,Group,note\n" + BODY,
    "space after commas": CLEAN.replace(",", ", "),
    "separator ends each row": CLEAN.replace("\n", ",\n"),
    "separator ends the data rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "separator ends the header": HEADER + ",\n" + BODY,
    "quoted breaks": CLEAN.replace("note", '"a\nnote"').replace(",q", ',"q,\nq"'),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "split accent": CLEAN.replace("é", "e\u0301"),
    "R's gap": CLEAN.replace(",,", ",NA,"),
    "Stata's gap": CLEAN.replace(",,", ",.,"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_text_as_people_save_it(read, text):
    assert_clean(read(text))


REFUSED = {
    "stray cell": (CLEAN.replace("2.125", "2.l25"), "Row 4 of column 'x' holds '2.l25'"),
    "below a title": ("Title\n\n" + CLEAN.replace("2.125", "<2"), "Row 6 of column 'x' holds '<2'"),
    "mostly stray": (HEADER + "\n1,n.d.,1,a,p\n0,n.d.,2,b,p\n1,3,3,a,p", "Row 2 .* row 4 holds"),
    "all with units": (HEADER + "\n1,5%,1,a,p\n0,7%,2,b,p", "Row 2 of column 'x' holds '5%'"),
    "two spellings": (CLEAN.replace("café", "A."), "Row 4 .* holds 'A.', and row 2 holds 'a'"),
    "units row": (HEADER + "\n,kg,m,,\n" + BODY, "Row 2 of column 'x' holds 'kg'"),
    "infinity": (CLEAN.replace("3.5", "inf"), "Row 5 of column 'x' holds 'inf'"),
    "failed formula": (CLEAN.replace("café", "#REF!"), "Row 4 of column 'group' holds '#REF!'"),
    "thousands commas": (CLEAN.replace("1200.25", '"1,200"'), "Row 2 of column 'w' holds '1,200'"),
    "thousands points": (GERMAN.replace("1200,25", "1.200"), "Row 2 of column 'w' holds '1.200'"),
    "thousands points, by tabs": (
        GERMAN.replace("1200,25", "1.200").replace("3400,5", "3.400").replace(";", "\t"),
        "Row 2 of column 'w' holds '1.200'",
    ),
    "thousands points, by quotes": (
        HEADER + '\n1,"0,5",1.200,a,p\n0,"1,25",3.400,b,p',
        "Row 2 of column 'w' holds '1.200'",
    ),
    "unquoted comma": (CLEAN.replace("2.125", "2,125"), "Row 4 has 6 cells"),
    "cell left out": (CLEAN.replace("2.125,", ""), "Row 4 has 4 cells"),
    "gap among spaces": (CLEAN.replace(",", " ").replace("\n", " \n"), "Row 3 has 4 cells"),
    "open quote": (CLEAN.replace("café", '"café'), "Row 4 has 4 cells"),
    "NUL": (CLEAN.replace("2.125", "2\x00.125"), "Row 4 holds a NUL"),
    "two alike": (
        CLEAN.replace("x", "X").replace("note", "X "),
        r"Columns 2 .* and 5 .* match 'x'",
    ),
    "misspelt": ("Title\n" + CLEAN.replace("group", "gruop"), "no column 'group'.*mean 'gruop'"),
    "header only": (HEADER, "no rows"),
    "empty": ("", "empty"),
    "not UTF-8": (CLEAN.encode("cp1252"), "--encoding cp1252"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_the_message_names_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding(read, encoding):
    assert_clean(read(CLEAN.encode(encoding), encoding=encoding))


@pytest.mark.parametrize(("text", "mark"), [("y\tx\n1\t1,250", "comma"), ("y;x\n1;1.250", "point")])
def test_a_mark_that_may_separate_thousands_is_not_guessed(read, text, mark):
    with pytest.raises(InputError, match=f"Row 2 of column 'x'.*--decimal {mark}"):
        read(text, ["y", "x"])
    assert read(text, ["y", "x"], decimal=mark)["x"].item() == 1.25


@pytest.mark.parametrize("cell", ["-999", "-999.0", "n.d."])
def test_the_users_own_gaps(read, cell):
    assert_clean(read(CLEAN.replace(",,", f",{cell},"), missing=["-999", "n.d."]))


def test_an_exact_name_wins_over_another_case(read):
    assert read("X,x,Y\n1,2,3", ["x", "X", "y"]).to_numpy().tolist() == [[2, 1, 3]]
    with pytest.raises(InputError, match="no column 'X'"):
        read("x,y\n1,2", ["X", "x"])


def test_only_a_declared_factor_may_mix_numbers_and_text(read):
    text = "y,visits\n1,1\n0,2\n1,3+"
    with pytest.raises(InputError, match=r"C\(visits\)"):
        read(text, ["y", "visits"])
    assert read(text, ["y", "visits"], ["visits"])["visits"].tolist() == ["1", "2", "3+"]


def test_truth_values(read):
    table = read("a,b\nTRUE,true\nFALSE,\nTRUE,False", ["a", "b"])
    assert table["a"].dtype == bool
    assert table["b"].tolist() == [True, pd.NA, False]


def test_numbers_are_read_csvs_to_the_last_bit(read, tmp_path):
    values = np.random.default_rng(0).lognormal(0, 8, 2000)
    table = read(pd.DataFrame({"x": values}).to_csv(index=False), ["x"])
    assert table["x"].tolist() == pd.read_csv(tmp_path / "data.csv")["x"].tolist()


WRITERS = {
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "dta": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "parquet": lambda frame, path: frame.set_index(frame.columns[0]).to_parquet(path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_other_formats(tmp_path, read, suffix):
    path = tmp_path / f"data.{suffix}"
    WRITERS[suffix](EXPECTED.rename(columns=str.upper).iloc[:, ::-1], path)
    assert_clean(read_table(Source(path), WANTED))

    WRITERS[suffix](EXPECTED.assign(x=["0.5", "1", "two", "3"]), path)
    with pytest.raises(InputError, match=f"Row {3 + (suffix == 'xlsx')} of column 'x' holds 'two'"):
        read_table(Source(path), WANTED)
    with pytest.raises(InputError, match="damaged"):
        read(path.read_bytes()[:200], name=path.name)


def test_the_sheet_with_the_columns_is_found(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"y": ["is the outcome"]}).to_excel(book, sheet_name="notes")
        EXPECTED.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
    table = read_table(Source(path), WANTED)
    assert_clean(table)
    assert table.index.tolist() == [4, 5, 6, 7]
    with pytest.raises(InputError, match="--sheet"):
        read_table(Source(path), ["y"])
    assert read_table(Source(path, sheet="data"), ["y"])["y"].tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("cell", ["#DIV/0!", pd.Timestamp("2024-03-01"), True])
def test_a_spoilt_workbook_cell_is_not_taken_for_a_gap_or_a_number(tmp_path, cell):
    EXPECTED.assign(x=[0.5, cell, 2.0, 3.0]).to_excel(tmp_path / "book.xlsx", index=False)
    with pytest.raises(InputError, match="Row 3 of column 'x'"):
        read_table(Source(tmp_path / "book.xlsx"), WANTED)


def test_stata_labels(tmp_path):
    path = tmp_path / "data.dta"
    labels = {"dose": {1: "low", 2: "high"}, "age": {99: "refused"}}
    frame = pd.DataFrame({"dose": [2, 1, 2, 1], "age": [31, 99, 45, 52]})
    frame.to_stata(path, write_index=False, value_labels=labels)
    assert list(read_table(Source(path), ["dose"])["dose"].cat.categories) == ["low", "high"]
    with pytest.raises(InputError, match="Row 2 of column 'age' holds 'refused'"):
        read_table(Source(path), ["age"])
    age = read_table(Source(path, missing=["refused"]), ["age"])["age"]
    np.testing.assert_array_equal(age, [31, np.nan, 45, 52])
    assert age.dtype == float
