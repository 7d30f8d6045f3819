import gzip
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.distances.reference import read_table

PAIRS = [(2.5, 1, 2), (2.5, 2, 3), (5.0, 1, 3)]
XML = """<?xml version="1.0" encoding="utf-8"?>
<users>
  <row Id="1" Reputation="0" Views="0" UpVotes="7" DownVotes="0" AccountId="9" AboutMe="&lt;p&gt;é" />
  <row Id="2" Reputation="1.5" Views="2" UpVotes="7" DownVotes="0" />
  <row Id="3" Reputation="3" Views="4" UpVotes="7" DownVotes="0" />
</users>"""


def parquet(**columns):
    sink = io.BytesIO()
    pq.write_table(pa.table(columns), sink)
    return sink.getvalue()


SAME = {
    "clean": "id,x,y\n1,0,0\n2,1.5,2\n3,3,4\n",
    "no header": "3,3,4\n1,0,0\n2,1.5,2",
    "spreadsheet": "\ufeffOur users;;\r\n ID ;X;Y\r\n1;0;0\r\n;;\r\n2;1,5;2\r\n3;3;4\r\n",
    "reordered, with text": 'name,y,Id,joined,x\n"a, b",0,1,01.02.2024,0\n7,2,2,2.3.2024,1.5\nc,4,3,2024-01-02,3\n',
    "a data frame's index": ",id,0,1\n0,1,0,0\n1,2,1.5,2\n2,3,3,4\n",
    "numbered features": "id,0,1\n1,0,0\n2,1.5,2\n3,3,4\n",
    "trailing commas": "1,0,0,\n2,1.5,2,\n3,3,4,\n",
    "a repeated row": "user,x,y\n1,0,0\n2,1.5,2\n3,3,4\n1,-0.0,0\n",
    "several files": {"a": "id,x,y\n1,0,0\n", "b": "Y,X,ID\n2,1.5,2\n4,3,3\n", "c": "id,x,y\n", "d": ""},
    "parquet": parquet(id=[1, 2, 3], name=["a", "b", "c"], x=[0, 1.5, 3], y=pa.array([0, 2, 4], pa.int8())),
    "xml": XML,
    "xml, gzipped": gzip.compress(XML.encode()),
    "xml in UTF-16": XML.replace("utf-8", "utf-16").encode("utf-16"),
    "xml on one line": "".join(XML.splitlines()[1:]),
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_pairs(profiles, form):
    assert profiles.pairs(SAME[form]) == PAIRS


REFUSED = {
    "NaN": ("id,x,y\n1,0,0\n2,NaN,1\n3,3,4\n", "line 3: the value of 'x' is NaN"),
    "infinity": ("1,0,0\n2,1,inf\n", "line 2: the value in column 3 is inf"),
    "an empty cell": ("id,x,y\n1,0,0\n2,,1\n", "line 3: the value of 'x' is empty"),
    "a stray word": ("id,x,y\n1,0,0\n2,many,1\n", "line 3: the value of 'x' 'many' is not a number"),
    "a stray word first": ("1,many,0\n2,1,1\n3,1,1\n", "line 1"),
    "mostly missing": ("id,x,y\n1,N/A,0\n2,N/A,1\n3,4,1\n", "line 2"),
    "money": ("id,x,y\n1,$5,0\n2,€6,1\n", "'€6' is not a number"),
    "null": (parquet(id=[1, 2], x=[1.0, None]), "row 2: the value of 'x' is missing"),
    "a changed repeat": ("id,x\n7,1\n8,1\n\n7,2\n", "line 5: the id 7 is repeated with other features than at"),
    "totals": ("id,x\n1,2\n2,3\nTotal,5\n", "line 4: the id 'Total' looks like a row of totals"),
    "empty": ("", "is empty"),
    "only a header": ("id,x\n", "is empty"),
    "no users": ("<users/>", "is empty"),
    "no features": ("id,name\n1,a\n2,b\n", "no numeric column"),
    "header or user": ("key,0,1\n1,0,0\n2,3,4\n", "--header"),
    "files that differ": ({"a": "id,x\n1,0\n", "b": "id,x,y\n2,1,1\n"}, "no column 'y'"),
    "too many features": ("1" + ",0" * 4097, "the limit is 4,096"),
    "a missing attribute": (XML.replace(' Views="2"', ""), "line 4: the value of 'Views' is missing"),
    "xml cut short": (XML[:-20], "not well-formed"),
    "deep xml": ("<a>" * 100_000, "nested more than 32"),
    "an endless tag": ('<users><row Id="' + "x" * (8 << 20), "longer than 1 MiB"),
    "entities": ('<!DOCTYPE u [<!ENTITY a "1"><!ENTITY b "&a;&a;">]><u><row Id="&b;"/></u>', "DOCTYPE"),
    "an outside entity": ('<!DOCTYPE u [<!ENTITY a SYSTEM "beside.txt">]><u>&a;</u>', "DOCTYPE"),
    "an undeclared entity": ('<u><row Id="&a;"/></u>', "undefined entity"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_bad_input_is_refused_with_its_place_and_cause(profiles, fault):
    content, expected = REFUSED[fault]
    assert expected in profiles.refused(content)


def test_ids_keep_their_spelling_and_type(profiles):
    assert profiles.pairs({"a": "id,x\n7,0\n", "b": "id,x\n007,1\n"}) == [(1.0, "007", "7")]
    assert profiles.pairs("10,0\n9,1\n", "--id-type", "string") == [(1.0, "10", "9")]
    assert profiles.pairs(parquet(id=[b"\x01", b"\x00"], x=[0, 1])) == [(1.0, b"\x00", b"\x01")]
    assert profiles.pairs(f"{2**63 - 1},0\n{2**63 - 2},1\n") == [(1.0, 2**63 - 2, 2**63 - 1)]


def test_columns_are_chosen_by_name_or_number(profiles):
    assert profiles.pairs("x,y,who\n0,9,a\n2,1,b\n", "--id", "WHO", "--features", "x") == [(2.0, "a", "b")]
    assert "left out: y" in profiles.said
    assert profiles.pairs("0,9,a\n2,1,b\n", "--id", 3, "--features", 2) == [(8.0, "a", "b")]


PEOPLE = "id,x,age,city,joined\n1,0,20,Bonn,2020-01-01\n2,1,30,Bonn,2021-06-01\n3,3,40,New York,2022-01-01\n4,?,,,\n"


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("age>20", [2, 3]),
        (" AGE >= 20 and age != 30", [1, 3]),
        ("age<=30,city=Bonn", [1, 2]),
        ("city = 'New York'", [3]),
        ("joined<2021-06-01", [1]),
        ("id<3", [1, 2]),
    ],
)
def test_where_keeps_the_rows_that_pass_and_ignores_faults_in_the_others(profiles, where, kept):
    profiles.pairs(PEOPLE, "--features", "x", "--where", where)
    assert read_table(profiles.output, "vectors")["id"].to_pylist() == kept
    assert f"{4 - len(kept)} failed --where" in profiles.said


@pytest.mark.parametrize("where", ["age", "age>1; drop table users", "age>1 or 1=1", "age>old", "height>1", "city>1"])
def test_where_takes_only_simple_comparisons(profiles, where):
    assert profiles.refused(PEOPLE, "--features", "id", "--where", where)


def test_dropped_users_are_in_no_table_and_no_statistic(profiles, tmp_path):
    (tmp_path / "drop").write_text("3\n")
    assert profiles.pairs("1,0\n2,4\n3,100\n", "--drop-users", tmp_path / "drop", "--scale", "standard") == [
        (2.0, 1, 2)
    ]


@pytest.mark.parametrize("scale", ["standard", "log"])
def test_scaling(profiles, scale):
    values = np.array([-3.0, 0, 10, 500])
    profiles.pairs("".join(f"{user},{x},0.1,{x}e-200\n" for user, x in enumerate(values)), "--scale", scale)
    _, varied, constant, tiny = (column.to_numpy() for column in read_table(profiles.output, "vectors").columns)
    expected = np.sign(values) * np.log1p(abs(values)) if scale == "log" else values
    np.testing.assert_allclose(varied, (expected - expected.mean()) / expected.std())
    np.testing.assert_allclose(tiny, (values - values.mean()) / values.std())
    assert not constant.any()


def test_a_header_that_is_longer_than_the_sample_of_a_file(profiles):
    header = "id" + "".join(f",embedding_dimension_{number:04}" for number in range(3072))
    assert len(header) > 75_000
    assert profiles.pairs(f"{header}\n1{',0' * 3072}\n2{',0' * 3071},3\n") == [(3.0, 1, 2)]
