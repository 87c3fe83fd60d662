"""The page of shimreport html, in headless Chromium."""

import random

import pytest
from selenium.webdriver.common.keys import Keys

from support.browser import ReportPage, start_chromium
from support.scripted import IDLE, MS, ORIGIN_NS, SERVER, US, Script, shimreport

MARKUP = "</script><img src=x onerror=alert(1)>"
STATE_BAND_Y = 48
SYSCALL_COLOUR = [0xee, 0x8f, 0x23, 255]


@pytest.fixture(scope="module")
def driver():
    driver = start_chromium()
    if driver is None:
        pytest.skip("chromium and chromedriver are not on PATH")
    yield driver
    driver.quit()


def busy_server(requests, columns=("cycles",)):
    """Gives the script, and the offsets of a slow request and of the only 100 ns getppid."""
    draw = random.Random(1)
    script = Script(columns)
    task = {**SERVER, "comm": MARKUP}
    for tag in range(1, requests + 1):
        script.row(task, "user", draw.randrange(US, 9 * US), cycles=5)
        if tag == requests // 2:
            slow_ns = script.now() - ORIGIN_NS
            script.preempt(task, 3 * MS, tag=tag, tag_name=MARKUP)
            short_ns = script.now() - ORIGIN_NS
            script.call(task, "syscall", 100, "getppid", tag=tag, cycles=321)
        script.call(task, "syscall", draw.randrange(US, 90 * US), "write", tag=tag,
                    **{name: draw.randrange(10**15) for name in columns})
    script.row(IDLE, "idle", script.now() - ORIGIN_NS, cpu=1)
    return script, slow_ns, short_ns


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    script, slow_ns, short_ns = busy_server(5000)
    shimreport("html", script.save(folder / "run.csv"), "-o", folder / "run.html")
    return folder / "run.html", slow_ns, short_ns


def test_zoom_from_the_whole_run_to_100_ns_and_hover(driver, small):
    path, _, short_ns = small
    page = ReportPage(driver, path)
    start, end = page.view()
    assert start == 0 and end > 200 * MS
    while end - start > 500:
        page.wheel(short_ns + 50, -450)
        start, end = page.view()
    assert start < short_ns + 50 < end
    assert page.colour(short_ns + 50, STATE_BAND_Y) == SYSCALL_COLOUR
    tooltip = page.hover(short_ns + 50).splitlines()
    assert {"syscall getppid", "100 ns", "321", "tag 2500"} <= set(tooltip)

    page.point_at(short_ns + 50).click_and_hold().move_by_offset(-100, 0).release().perform()
    assert page.view()[0] > start
    page.find("#zoom-all").click()
    assert page.view()[0] == 0
    page.assert_quiet_and_offline()


def test_search_counts_rows_and_goes_to_them(driver, small):
    path, _, short_ns = small
    page = ReportPage(driver, path)
    page.find("#search").send_keys("WRITE")
    page.wait(lambda: page.find("#matches").text == "5,000 rows")
    page.find("#search").send_keys(Keys.BACKSPACE * 5, "getppid", Keys.ENTER)
    page.wait(lambda: page.view() == (short_ns - 400, short_ns + 500))
    assert page.find("#matches").text == "1 row"
    page.assert_quiet_and_offline()


def test_a_slow_request_leads_to_its_place_and_names_stay_text(driver, small):
    path, slow_ns, _ = small
    page = ReportPage(driver, path)
    page.find("#slow button").click()
    start, end = page.view()
    assert slow_ns - MS < start < slow_ns and slow_ns + 3 * MS < end < slow_ns + 4 * MS
    assert "hog[200]" in page.hover(slow_ns + MS)
    assert f"Request 2500 ({MARKUP})" in page.find(".sentence").text
    assert "preempted by hog[200]" in page.find(".sentence").text
    assert "syscall write × 5,000" in page.find("#histograms").text
    page.find("#tabs button:nth-child(2)").click()
    assert MARKUP in page.find("#table").text
    assert driver.execute_script("return document.images.length") == 0
    page.assert_quiet_and_offline()


def test_a_page_keeps_to_its_size_and_says_what_it_left_out(driver, tmp_path):
    script, _, short_ns = busy_server(30_000, ["cycles", "instructions", "branches", "page-faults"])
    path = tmp_path / "run.html"
    result = shimreport("html", script.save(tmp_path / "run.csv"), "-o", path, "--max-size", "1M")
    assert "leaves out" in result.stderr
    assert path.stat().st_size <= 2**20

    page = ReportPage(driver, path)
    assert "of 60,005 rows are left out" in page.find("#left-out").text
    end = page.view()[1]
    tooltips = [page.hover(end * eighth / 8) for eighth in range(1, 8)]
    assert any(text.startswith("Rows left out here") for text in tooltips)
    page = ReportPage(driver, path, f"#{short_ns - 100}-{short_ns + 200}")
    assert "syscall getppid" in page.hover(short_ns + 50)


def test_tooltips_have_every_column_and_command_lines_only_on_request(driver, tmp_path):
    script = Script(["task_id"])
    task = {**SERVER, "comm": "db\u202e\x9b", "task_id": 1}
    script.sleep(task, "read", MS)
    script.rows[-1].update(duration_ns=MS, waker_cpu=4321)
    path = script.save(tmp_path / "run.csv")
    (tmp_path / "run.csv.tasks.csv").write_text(
        "time_ns,task_id,pid,tid,title,command_line,cgroup\n"
        f"{ORIGIN_NS},1,100,101,db: alice,db --password=hunter2,/db.slice\n")
    for flags in ([], ["--command-lines"]):
        shimreport("html", path, "-o", tmp_path / "run.html", *flags)
        page = ReportPage(driver, tmp_path / "run.html")
        tooltip = page.hover(3 * MS // 2).splitlines()
        # No script names waker_cpu.
        assert {"waker cpu", "4321", "whole call", "2.00 ms", "/db.slice",
                r"db\xe2\x80\xae\xc2\x9b[101], pid 100"} <= set(tooltip)
        secrets = {"db: alice", "db --password=hunter2"}
        assert secrets & set(tooltip) == (secrets if flags else set())
        source = (tmp_path / "run.html").read_text()
        assert "\u202e" not in source and "u202e" not in source
        assert flags or "alice" not in source and "hunter2" not in source
        page.assert_quiet_and_offline()


def test_a_recording_without_rows_gives_a_page(driver, tmp_path):
    shimreport("html", Script().save(tmp_path / "run.csv"), "-o", tmp_path / "run.html")
    page = ReportPage(driver, tmp_path / "run.html")
    assert page.find("#selection").text.startswith("Nothing to explain")
    page.assert_quiet_and_offline()
