"""import-linter checks the imports. This checks that no engine's words are copied past them."""

import re

from testbed import ROOT

SOURCE = ROOT / "operator/cpuinfer"
ENGINES_WORDS = re.compile(r"""["'](vllm["':]|llamacpp:|VLLM_|LLAMA_|OMP_|--(max-model-len|dtype|ctx-size|alias))""")


def test_the_core_and_the_controller_name_no_flag_variable_or_metric_of_an_engine():
    files = [file for package in ("core", "controller") for file in (SOURCE / package).rglob("*.py")]
    # The command lines of released pods are a stored format.
    files.remove(SOURCE / "core/edits/migrations.py")
    naming = {file.parent.relative_to(SOURCE).as_posix() for file in files if ENGINES_WORDS.search(file.read_text())}
    assert naming == {"core/engines/vllm", "core/engines/llamacpp"}
