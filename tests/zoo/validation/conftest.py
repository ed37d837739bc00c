import pytest


@pytest.fixture
def write_csv(tmp_path):
    def write_file(name, content, named=True):
        path = tmp_path / f"{name}.csv"
        if isinstance(content, str):
            path.write_text(content)
        else:
            content.to_csv(path, header=named, index=named, na_rep="NA")
        return path

    return write_file
