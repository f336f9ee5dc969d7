import asyncio
from unittest.mock import AsyncMock, MagicMock, Mock

import pytest

from evalgap_server.lsp.editor import Editor

pytestmark = pytest.mark.asyncio


async def turns_of_the_loop():
    for _ in range(20):
        await asyncio.sleep(0)


@pytest.mark.parametrize(("after", "times_shown"), [(0, 1), (3600, 0)])
async def test_only_work_that_outlasts_the_delay_is_shown(after, times_shown):
    bar = Mock(create_async=AsyncMock())
    editor = Editor(MagicMock(work_done_progress=bar))
    async with editor.progress("Scanning", after):
        await turns_of_the_loop()
    await turns_of_the_loop()
    assert bar.begin.call_count == bar.end.call_count == times_shown
