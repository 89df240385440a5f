"""The ends of the logs of engines that failed, in the form that each writes."""

_API = "(APIServer pid=1) "
_CORE = "(EngineCore_DP0 pid=39) ERROR 01-02 03:04:05 [core.py:1100] "
START = f"{_API}INFO 01-02 03:04:01 [utils.py:233] non-default args: {{'model': '/models/acme'}}\n"
_TRACEBACK = f"""\
{_API}Traceback (most recent call last):
{_API}  File "/opt/venv/bin/vllm", line 10, in <module>
{_API}    sys.exit(main())
"""
_WRAPPER = f"{_API}RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): "


def invalid_model_config(error):
    return f"""{START}{_TRACEBACK}\
{_API}pydantic_core._pydantic_core.ValidationError: 1 validation error for ModelConfig
{_API}  Value error, {error} [type=value_error, input_value=ArgsKwargs((), {{'model': ...}}), input_type=ArgsKwargs]
{_API}    For further information visit https://errors.pydantic.dev/2.12/v/value_error
"""


VALIDATION_ERROR = invalid_model_config(
    "The checkpoint you are trying to load has model type `new_model` but Transformers does not recognize this "
    "architecture."
)
INVALID_FIELD = f"""{START}{_TRACEBACK}\
{_API}pydantic_core._pydantic_core.ValidationError: 1 validation error for CacheConfig
{_API}block_size
{_API}  Input should be greater than 0 [type=greater_than, input_value=-3, input_type=int]
"""
ENGINE_KILLED = f"{START}{_TRACEBACK}{_WRAPPER}{{'EngineCore_DP0': -9}}\n"
ENGINE_VANISHED = f"{START}{_TRACEBACK}{_WRAPPER}{{}}\n"
TOO_FEW_NUMA_NODES = f"""{START}\
{_CORE}EngineCore failed to start.
{_CORE}Traceback (most recent call last):
{_CORE}    assert len(allowed_numa_nodes) >= local_world_size
{_CORE}AssertionError: Not enough allowed NUMA nodes to bind threads of 2 local CPUWorkers. Allowed NUMA nodes are [0].
{_TRACEBACK}{_WRAPPER}{{}}
"""
GPU_IMAGE = f"""\
WARNING 01-02 03:04:01 [_custom_ops.py:20] Failed to import from vllm._C with ImportError('libcuda.so.1: cannot open')
{_TRACEBACK}\
RuntimeError: Failed to infer device type, please set the environment variable `VLLM_LOGGING_LEVEL=DEBUG`.
"""
FIPS = "crypto/fips/fips.c:154: OpenSSL internal error: FATAL FIPS SELFTEST FAILURE\n"

TRUNCATED_GGUF = """\
0.00.008.430 I srv  llama_server: initializing ...
0.00.021.147 I srv    load_model: loading model 'cut.gguf'
0.00.097.461 E llama_model_load: error loading model: tensor 'token_embd.weight' data is not within the file bounds
0.00.178.906 E srv  server_run_i: exiting due to model loading error
"""
