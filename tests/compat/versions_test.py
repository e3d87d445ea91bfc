"""The record notices each kind of break, and versions mean something."""

import shutil
import subprocess

from tests.cli.command import PREFIX
from tests.compat import binary_interface, surface

RECORDED = surface.recorded(surface.RECORD)


def header(name):
    return (PREFIX / "include/tenon" / name).read_text()


def lost(kind, present):
    old = {line for line in RECORDED[0] if line.startswith(kind)}
    return "\n".join(surface.breaks((old, {}), (set(present), {})))


def test_a_renamed_attribute_of_the_vocabulary_is_a_break():
    text = header("plugins/vocabulary.h")
    assert lost("word", surface.words(text)) == ""
    assert "word layer_norm" in lost("word", surface.words(text.replace("epsilon:", "eps:")))


def test_a_private_member_that_is_added_to_a_public_class_is_a_break(tmp_path):
    include = shutil.copytree(
        PREFIX / "include", tmp_path / "include", copy_function=shutil.copyfile
    )
    member = "std::shared_ptr<const internal::ModelImpl> impl_;"
    assert member in header("sdk/model.h")
    (include / "tenon/sdk/model.h").write_text(
        header("sdk/model.h").replace(member, member + " int more_;")
    )
    assert lost("layout", binary_interface.layouts(include)).endswith("tenon::Model has 16 bytes")


def test_a_field_that_is_added_to_the_abi_needs_a_new_minor_version():
    def breaks(text):
        old = set(), {"abi": RECORDED[1]["abi"]}
        return surface.breaks(old, (set(), {"abi": surface.plugin_abi(text)}))

    text = header("plugins/abi.h")
    grown = text.replace("} TenonGraph;", "int64_t more; } TenonGraph;")
    assert not breaks(text) and breaks(grown)
    assert not breaks(grown.replace("#define TENON_ABI_MINOR ", "#define TENON_ABI_MINOR 1"))


def test_a_version_moves_only_with_its_library():
    when_set = surface.VERSIONED.read_text()
    assert (
        surface.idle_moves(RECORDED[1], surface.libraries(), surface.code_digests(), when_set) == []
    )
    old, new = {"ffi": ("1.1.0", "headers")}, {"ffi": ("1.2.0", "headers")}
    assert surface.idle_moves(old, new, {"ffi": "same"}, "ffi 1.1.0 same")
    assert not surface.idle_moves(old, new, {"ffi": "other"}, "ffi 1.1.0 same")


def test_a_program_that_asks_for_the_library_by_its_name_in_release_1_0_runs(tmp_path):
    source, old = "tests/compat/linked_against_1_0.cc", tmp_path / "libtenon.so"
    subprocess.run(
        ["g++", "-shared", "-xc++", "/dev/null", "-Wl,-soname,libtenon.so", "-o", old], check=True
    )
    flags = [
        "-Wl,--no-as-needed",
        old,
        PREFIX / "lib/libtenon.so.1",
        f"-Wl,-rpath-link,{PREFIX}/lib",
    ]
    subprocess.run(["g++", "-std=c++20", source, *flags, "-o", tmp_path / "old"], check=True)
    assert "[libtenon.so]" in subprocess.check_output(
        ["readelf", "-d", tmp_path / "old"], text=True
    )
    subprocess.run([tmp_path / "old"], env={"LD_LIBRARY_PATH": f"{PREFIX}/lib"}, check=True)
