import pytest


@pytest.fixture
def new(catalogue):
    return catalogue.beside()


@pytest.fixture(params=[False, True], ids=["copy", "link"])
def build(request, catalogue, new):
    def run(**options):
        return catalogue.upgrade(into=new.root, link=request.param, **options)

    return run
