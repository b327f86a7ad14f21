"""A text file as people save it gives the clean file's table, or a message that names the cause."""

import bz2
import gzip
import io
import lzma
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fastme import DataWarning, InputError
from fastme.cli.files.reading import read_table
from fastme.cli.files.source import Source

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
ALIGNED = CLEAN.replace(",,", ",NA,").replace(",", "   ")
NAMED = "name," + CLEAN.replace("\n", "\nN{},", 4).format(1, 2, 3, 4)
# As R's write.table writes it, with a column that is all NA in the place of the notes.
FROM_R = (
    '"y" "x" "w" "group" "note"\n"1" 1 0.5 1200.25 "a" NA\n"2" 0 -1.25 NA "None" NA\n'
    '"3" 1 2.125 3400.5 "café" NA\n"4" 0 3.5 15 "a" NA\n'
)


@pytest.fixture
def read(tmp_path):
    def read(content, wanted=WANTED, categorical=(), name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(Source(path, **options), wanted, categorical)[0]

    return read


def assert_clean(table):
    table = table.astype({"group": object})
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
    "tabs among the spaces": ALIGNED.replace("   ", "\t", 7).replace("   a", " \t a"),
    "tabs only in the header": ALIGNED.replace("   ", "\t", 4),
    "tabs doubled to align": "y\tx\t\tw\tgroup\n1\t0.5\t\t1200.25\ta\n0\t-1.25\tNA\t\tNone\n"
    "1\t2.125\t3400.5\t\tcafé\n0\t3.5\t\t15\ta\n",
    "spaces end the rows": ALIGNED.replace("\n", " \n").replace("note ", "note"),
    "title with the names": "# x y group w data\n" + ALIGNED,
    "title with the names, and # header": "# x against y w group\n# " + ALIGNED,
    "longer title, and # header": "# x y w group survey 2024\n#" + ALIGNED,
    "bare title with the names": "x against y w group\n" + ALIGNED,
    "note with the names": "# " + ALIGNED.replace("\n", "\n# group w x y are SI\n", 1),
    "# header twice": "# " + ALIGNED.replace("q\n", "q\n# y x w group note\n"),
    "comments": CLEAN.replace("\n", '\n# the 5" lens, "new\n'),
    "comments among spaces": ALIGNED.replace("\n", "\n  # one two three four\n#\n"),
    "remarks after rows": ALIGNED.replace("p\n", "p # checked twice\n").replace("r\n", "r #?\n"),
    "# starts every name": NAMED.replace("\nN", "\n#") + "# the end\n",
    "#N/A for a name": NAMED.replace("N2", "#N/A"),
    "# in quotes": NAMED.replace("N2", '"#2"'),
    "# starts a line in quotes": CLEAN.replace(",q", ',"q\n#2 of 2"').replace(",r", ',"r"'),
    "a name like a summary's": NAMED.replace("N4", "SD"),
    "a level like a summary's": CLEAN.replace(",q", ",mean").replace(",s", ",mean"),
    "a note like a summary's": NAMED.replace(",s", ",average"),
    "write.table": FROM_R,
    "write.table, full": FROM_R.replace(" NA\n", ' "a note"\n'),
    "write.table, na=''": FROM_R.replace("NA", ""),
    "write.table, na='', tabs": FROM_R.replace("NA", "").replace(" ", "\t"),
    "write.table, na='', commas": FROM_R.replace("NA", "").replace(" ", ","),
    "write.table, named rows": FROM_R.replace('\n"', '\n"Car '),
    "write.table, no row names": FROM_R.replace("NA", "")
    .translate({10: "\n@"})
    .replace('@"1" ', "")
    .replace('@"2" ', "")
    .replace('@"3" ', "")
    .replace('@"4" ', "")[:-1],
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_text_as_people_save_it(read, text):
    assert_clean(read(text))


REFUSED = {
    "stray cell": (CLEAN.replace("2.125", "2.l25"), "Row 4 of column 'x' holds '2.l25'"),
    "below a title": ("Title\n\n" + CLEAN.replace("2.125", "2?"), "Row 6 of column 'x' holds '2"),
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
    "a limit with a unit": (CLEAN.replace("2.125", "<5 mg"), "Row 4 .* '<5 mg', a limit without"),
    "a limit in words": (CLEAN.replace("2.125", "<LOD"), "Row 4 .* '<LOD', a limit without"),
    "mostly commented out": (NAMED.replace("\nN", "\n#N", 3), "Most rows start with #"),
    "short among # names": (NAMED.replace("\nN", "\n#").replace("2.125,", ""), "Row 4 has 5"),
    "two headers": ("# x y w group note\n# " + ALIGNED, "Rows 1 and 2 could each be the header"),
    "bad row above a repeated header": (CLEAN.replace("0.5,", "") + CLEAN, "Row 2 has 4 cells"),
    "row names without quotes": (FROM_R.replace('"', ""), "start the header with a name"),
    "row names or a spare cell": (FROM_R.replace('"', "").replace("NA\n", "\n"), "Row 2 has 6"),
    "remark that opens a quote": (ALIGNED.replace("p\n", 'p # "new\n'), "Row 2 has 7 cells"),
    "remark on a short row": (ALIGNED.replace("0.5", "").replace("p\n", "1 #\n"), "Row 2 has"),
    "state or summary": (
        NAMED.replace("N4", "SD") + "Total,2,5,4615,,",
        "Row 6 is called 'Total', and row 5",
    ),
    "unnamed sums": (NAMED + "Summe,2,4.875,4615.75,,", "Row 6 holds the sums"),
    "rounded sums": (NAMED + "All sites,2,4.9,4616,,\nSource: us,,,,,", "Row 6 holds the sums"),
    "sums first": (NAMED.replace("\n", "\nAlle,2,4.875,4615.75,,\n", 1), "Row 2 holds the sums"),
    "more below a total": (NAMED + "Total,2,5,4616,,\nShare,9,9,9,,", "Row 6 .* and row 7"),
    "unnamed means": (CLEAN + "0.5,1.219,1538.6,,", "Row 6 holds the sums or the means"),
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


SKIPPED = {
    "commented out": (NAMED.replace("\nN3", "\n#N9,1,5,90,a,p\nN3"), "row 4, commented out"),
    "commented number": (CLEAN + "#1,5,90,a,p\n#0,5,90,a,p", "row 6 and 1 more, commented"),
    "among spaces": (
        NAMED.replace(",,", ",NA,").replace(",", " ") + "#N99 1 5.0 90.0 a p\n",
        "row 6, commented out",
    ),
    "total": (NAMED + "Total,2,4.875,4615.75,,\n", r"row 6 \('Total'\), as a summary"),
    "several, after a gap": (
        NAMED + "\nMean:,0.5,1.2,1539,,\nSD,0.6,2,1718,,\n\n",
        r"row 7 \('Mean:'\), row 8 \('SD'\)",
    ),
    "in a column that is used": (CLEAN + "TOTAL (n=4),4.9,4616,,\n", "row 6"),
    "above a footnote": (NAMED + "Total n=4,2,5,4616,,\nSource: us,,,,,\n", "row 6 .* row 7"),
}


@pytest.mark.parametrize(("text", "message"), SKIPPED.values(), ids=SKIPPED)
def test_rows_that_are_no_observations_are_skipped_and_named(read, text, message):
    with pytest.warns(DataWarning, match=message):
        assert_clean(read(text))


def test_a_limit_is_not_called_a_gap(read):
    with pytest.raises(InputError) as caught:
        read(CLEAN.replace("2.125", "<LOD"))
    assert "--missing" not in str(caught.value)


def zipped(content, names=("folder/data.csv", "__MACOSX/folder/._data.csv")):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, content)
    return packed.getvalue()


@pytest.mark.parametrize(
    ("suffix", "pack"),
    {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zip": zipped}.items(),
)
def test_compressed_text(read, suffix, pack):
    assert_clean(read(pack(GERMAN.encode()), name=f"data.csv.{suffix}"))
    with pytest.raises(InputError, match="damaged"):
        read(pack(CLEAN.encode())[:-20], name=f"data.csv.{suffix}")


def test_an_archive_of_several_files_is_refused(read):
    with pytest.raises(InputError, match="holds 2 files"):
        read(zipped(CLEAN, ["a.csv", "b.csv"]), name="data.zip")


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert_clean(read_table(Source(Path("-")), WANTED)[0])


def test_an_unknown_format_is_not_blamed_on_its_encoding(read):
    with pytest.raises(InputError, match=r"nor named as a format .* Save it as CSV"):
        read(bytes(range(255, 0, -1)), name="data.xls")


def test_a_fault_of_our_own_is_not_called_damage(read, monkeypatch):
    monkeypatch.setattr("fastme.cli.files.header._key", lambda name: int(name))
    with pytest.raises(ValueError, match="invalid literal") as caught:
        read(CLEAN)
    assert not isinstance(caught.value, InputError)
