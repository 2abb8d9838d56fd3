"""A file names its records and fields for itself, and one of an earlier version is migrated as it is read."""

from dataclasses import dataclass, fields, make_dataclass
from pathlib import Path

import pytest

from dslc import program
from dslc.program import schema, storage

VERSION_1 = Path(__file__).with_name("version1.safetensors")


@pytest.mark.parametrize("layout", schema.LAYOUTS.values(), ids=schema.LAYOUTS)
def test_every_field_is_saved(layout):
    assert sorted(layout.attributes.values()) == sorted(field.name for field in fields(layout.kind))


def test_every_earlier_version_has_a_migration():
    assert sorted(schema.MIGRATIONS) == list(range(1, schema.VERSION))


def test_renaming_a_class_and_its_fields_leaves_the_file_readable(monkeypatch):
    @dataclass
    class Output:
        title: str
        shape: tuple
        labels: tuple

    monkeypatch.setitem(schema.LAYOUTS, "Variable", schema.Layout(Output, "shape labels", name="title"))
    assert storage.read(VERSION_1).program.variables == (Output("x", (3,), ()),)


def test_migrations_run_in_order_from_the_version_of_the_file(monkeypatch):
    def add(saved):
        saved["program"]["form"]["extra"] = (saved["program"]["form"]["c"].shape[0],)

    def extend(saved):
        saved["program"]["form"]["extra"] += ("later",)

    version = schema.VERSION
    wider = make_dataclass("Wider", [("extra", tuple, ())], bases=(program.Form,), frozen=True)
    monkeypatch.setitem(schema.LAYOUTS, "Form", schema.Layout(wider, " ".join(f.name for f in fields(wider))))
    monkeypatch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS | {version: add, version + 1: extend})
    monkeypatch.setattr(schema, "VERSION", version + 2)
    form = storage.read(VERSION_1).program.form
    assert form.extra == (len(form.integer), "later")
