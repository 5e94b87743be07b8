import pytest

from t81.runtime.governance import evidence


@pytest.fixture(autouse=True)
def records(tmp_path, monkeypatch):
    """The user's folder of evidence. It starts empty, and no shipped record counts."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(evidence, "SHIPPED_RECORDS", tmp_path / "shipped")
    monkeypatch.setenv("T81_EVIDENCE_DIR", str(tmp_path / "records"))
    return tmp_path / "records"
