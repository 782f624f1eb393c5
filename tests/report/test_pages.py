import os
import re
import shutil
import subprocess

import nibabel as nib
import pytest

from tests.builders import make_torso_nifti, read_result

PROBE = """<script>onload = () => {
  const all = [...document.images], wide = document.documentElement.scrollWidth > innerWidth;
  document.title = `loaded ${all.filter(image => image.naturalWidth).length} of ${all.length}, wide ${wide}`;
}</script>"""


def render_in_chromium(page, tmp_path, probe=PROBE):
    """The page as Chromium built it, with a title that counts the images that it could decode."""
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    probed = tmp_path / "probed.html"
    probed.write_text(re.sub("<meta http-equiv.*?>", probe, page.read_text(encoding="utf-8")), encoding="utf-8")
    flags = (
        "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update --dump-dom"
    )
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = ["chromium", *flags.split(), *as_root, f"--user-data-dir={tmp_path / 'profile'}", probed.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


def test_pages_load_their_images_and_keep_names_as_text(tmp_path, study_file, kidneyseg):
    name = "<b onclick=x>#1"
    study_file.rename(study_file.with_name(f"{name}.dcm"))
    nib.save(make_torso_nifti()[0], tmp_path / "ct.nii")
    assert kidneyseg("renogram", tmp_path / "in", "-o", tmp_path / "out")[0] == 0
    assert kidneyseg("segment", tmp_path / "ct.nii", "-o", tmp_path / "out")[0] == 0
    renogram, ct, index = (
        render_in_chromium(tmp_path / "out" / page, tmp_path)
        for page in (f"{name}/report.html", "ct/report.html", "index.html")
    )
    for page in (renogram, ct):
        assert re.search(r"<title>loaded ([1-9]\d*) of \1, wide false</title>", page)
        assert "For research" in page
        assert "SHA-256" in page
        assert "http" not in re.sub('"data:.*?"', "", page)
    assert f"{read_result(tmp_path / 'out' / name)['split_function_percent']['left']:.1f}" in renogram
    assert "<b onclick" not in renogram + index
    assert 'href="./%3Cb%20onclick%3Dx%3E%231/report.html"' in index


def test_the_ct_report_scrolls_under_its_own_policy_and_shows_each_lesion(tmp_path, kidneyseg):
    for image, name in zip(make_torso_nifti(), ("ct.nii", "own.nii"), strict=True):
        nib.save(image, tmp_path / name)
    assert kidneyseg("segment", tmp_path / "ct.nii", "--mask", tmp_path / "own.nii", "-o", tmp_path)[0] == 0
    script = """onload = () => {
      const stack = document.getElementById('stack'), shown = () => [...stack.children].findIndex(div => !div.hidden);
      const before = shown();
      for (const deltaY of [90, 90, 90, -90]) stack.dispatchEvent(new WheelEvent('wheel', {deltaY}));
      document.title = `moved ${shown() - before}`;
    }"""
    page = render_in_chromium(tmp_path / "ct/report.html", tmp_path, rf"<script>{script}</script>\g<0>")
    assert "<title>moved 2</title>" in page
    assert re.findall('alt="(.*?)"', page.split('id="Tumour-1"')[1])[:3] == ["Axial", "Coronal", "Sagittal"]
