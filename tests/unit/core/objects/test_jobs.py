import pytest

from cpuinfer.api.sources import FetchItem
from cpuinfer.core.cluster import Cluster
from cpuinfer.core.objects import jobs
from cpuinfer.core.settings import Settings
from support.shapes import service


@pytest.mark.parametrize(
    ("uris", "limit"), [(["s3://models/tiny"], "250m"), (["pvc://models/tiny", "oci://registry.test/lora"], "1")]
)
def test_an_image_is_inspected_with_a_whole_cpu(uris, limit):
    job = jobs.inspection(service(), [FetchItem(uri=uri) for uri in uris], None, [], Cluster(), Settings())
    resources = job["spec"]["template"]["spec"]["containers"][0]["resources"]
    assert (resources["requests"]["cpu"], resources["limits"]["cpu"]) == ("250m", limit)
