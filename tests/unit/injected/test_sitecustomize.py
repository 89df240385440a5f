"""The file that every Python process of the vLLM container runs first."""

import ast
import compileall
import sys
from pathlib import Path

import pytest

from cpuinfer.core.engines.vllm.command import KERNELS
from cpuinfer.injected import sitecustomize
from testbed.process import run

SOURCE = Path(sitecustomize.__file__).read_text()


@pytest.fixture
def image(tmp_path):
    for path in ("mounted/sitecustomize.py", "image/vllm/__init__.py"):
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(SOURCE if "mounted" in path else "")
    return tmp_path / "image"


def printed(image, code):
    path = f"PYTHONPATH={image.parent / 'mounted'}:{image}"
    return run("env", path, sys.executable, "-B", "-c", f"import gc, sys\n{code}").stdout.split()


def test_bytecode_goes_to_the_cache_only_if_the_image_has_none(image):
    assert printed(image, "print(sys.pycache_prefix)") == [f"{KERNELS}/bytecode"]
    compileall.compile_dir(image, quiet=1)
    assert printed(image, "print(sys.pycache_prefix)") == ["None"]


def test_collection_is_as_usual_once_the_imports_are_over(image):
    code = "print(gc.get_threshold()[0]); work = [[] for _ in range(300_000)]; print(gc.get_threshold()[0])"
    usual = run(sys.executable, "-c", "import gc; print(gc.get_threshold()[0])").stdout.strip()
    assert printed(image, code) == ["100000", usual]


def test_the_images_own_sitecustomize_still_runs(image):
    (image / "sitecustomize.py").write_text("print('theirs')")
    assert printed(image, "print('main')") == ["theirs", "main"]


@pytest.mark.parametrize(
    ("usage", "limit"), [("memory.current", "memory.max"), ("memory.usage_in_bytes", "memory.limit_in_bytes")]
)
def test_vllm_reads_a_usage_without_the_file_cache(image, tmp_path, usage, limit):
    (image / "vllm/utils").mkdir()
    (image / "vllm/utils/cpu_resource_utils.py").write_text("_read_int_file = lambda path: int(open(path).read())")
    stat = "anon 500\nshmem 100\ninactive_file 300\nactive_file 100\ntotal_inactive_file 300\n"
    for name, text in {usage: "1000", limit: "2000", "memory.stat": stat}.items():
        (tmp_path / name).write_text(text)
    code = "from vllm.utils.cpu_resource_utils import _read_int_file as read\n"
    assert printed(image, f"{code}print(read('{tmp_path / usage}'), read('{tmp_path / limit}'))") == ["600", "2000"]


def test_a_vllm_that_reads_no_cgroup_is_imported_as_it_is(image):
    (image / "vllm/utils").mkdir()
    (image / "vllm/utils/cpu_resource_utils.py").write_text("print('theirs')")
    assert printed(image, "import vllm.utils.cpu_resource_utils") == ["theirs"]


def test_a_models_class_is_inspected_in_the_same_process(image):
    (image / "vllm/model_executor/models").mkdir(parents=True)
    (image / "vllm/model_executor/models/registry.py").write_text(
        "import os\ndef _run_in_subprocess(fn): return 'elsewhere'\ndef inspect(): return _run_in_subprocess(os.getpid)"
    )
    code = "from vllm.model_executor.models.registry import inspect, os\nprint(inspect() == os.getpid())"
    assert printed(image, code) == ["True"]


@pytest.mark.parametrize(
    ("preloaded", "added", "multiprocessing", "method"),
    [
        ("/usr/lib64/libomp.so", "", "0", "fork"),
        ("/lib/libtcmalloc_minimal.so.4:/lib/libiomp5.so", "", "0", "fork"),
        ("/usr/lib64/libomp.so", ":/vllm/libs/libtcmalloc.so", "0", "spawn"),
        ("/usr/lib64/libomp.so", "", "1", "spawn"),
        ("/lib/libgomp.so", "", "0", "spawn"),
        ("", "", "0", "spawn"),
    ],
)
def test_the_engine_is_forked_only_where_a_new_process_would_be_no_different(
    image, preloaded, added, multiprocessing, method
):
    (image / "vllm/utils").mkdir()
    (image / "vllm/utils/system_utils.py").write_text(
        "import multiprocessing\nget_mp_context = lambda: multiprocessing.get_context('spawn')"
    )
    code = f"""import os
os.environ.update(LD_PRELOAD="{preloaded}", VLLM_ENABLE_V1_MULTIPROCESSING="{multiprocessing}")
from vllm.utils.system_utils import get_mp_context
os.environ["LD_PRELOAD"] += "{added}"
print(get_mp_context().get_start_method())"""
    assert printed(image, code) == [method]


@pytest.mark.parametrize(("step", "warm_up"), [(2048, 72), (32, 32)])
def test_the_warm_up_is_short_and_leaves_the_step_as_it_was(image, step, warm_up):
    (image / "vllm/v1/worker").mkdir(parents=True)
    (image / "vllm/v1/worker/cpu_model_runner.py").write_text(
        f"class Base:\n  max_num_tokens = {step}\n  def profile_run(self): print(self.max_num_tokens)\n"
        "class CPUModelRunner(Base): pass"
    )
    code = "from vllm.v1.worker.cpu_model_runner import CPUModelRunner\nrunner = CPUModelRunner()\n"
    assert printed(image, f"{code}runner.profile_run(); print(runner.max_num_tokens)") == [str(warm_up), str(step)]


def test_it_parses_as_python_3_9():
    assert ast.parse(SOURCE, feature_version=(3, 9)).body
