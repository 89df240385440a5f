import json

import pytest

from cpuinfer.api.resource import InferenceService
from cpuinfer.core.objects import proxy, secrets
from cpuinfer.core.settings import Settings

SERVICE = InferenceService.parse({"metadata": {"name": "a"}, "spec": {"model": {"uri": "acme/tiny"}}})


def pod_with(settings):
    return {"spec": {"containers": [{"env": proxy.download_variables(SERVICE, settings)}]}}


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "HF_ENDPOINT"])
@pytest.mark.parametrize("url", ["http://me:hunter2@host", "me:hunter2@host:1", "https://hunter2@host", "a:hunter2/@h"])
def test_a_url_with_credentials_is_in_the_secret_alone(variable, url):
    settings = Settings(download_env={variable: url})
    (secret,) = proxy.secrets_for(SERVICE, settings, [pod_with(settings)])
    assert "hunter2" not in json.dumps(pod_with(settings))
    assert secrets.read(secret, variable).decode() == url


def test_other_values_are_written_out_and_need_no_secret():
    settings = Settings(download_env={"HTTPS_PROXY": "http://host:1", "NO_PROXY": "$(x)"})
    assert proxy.download_variables(SERVICE, settings) == [
        {"name": "HTTPS_PROXY", "value": "http://host:1"},
        {"name": "NO_PROXY", "value": "$$(x)"},
    ]
    assert proxy.secrets_for(SERVICE, settings, [pod_with(settings)]) == []
