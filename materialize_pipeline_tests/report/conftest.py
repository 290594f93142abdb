import pytest

from materialize_pipeline_tests.support.organization import populate_organization


@pytest.fixture
def organization(project):
    return populate_organization(project)
