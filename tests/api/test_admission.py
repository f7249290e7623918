import asyncio
from contextlib import AsyncExitStack

import pytest
from starlette.requests import Request

from tembr.api.admission import UploadBudget
from tembr.api.ledger import Account, Ledger
from tembr.core.errors import TembrError
from tembr.settings import MEGABYTE, Settings


async def begin(stack, budget, *sizes):
    """An upload that arrives in chunks of these sizes."""
    left = list(sizes)

    async def receive():
        return {"type": "http.request", "body": bytes(left.pop(0)), "more_body": bool(left)}

    request = Request(
        {"type": "http", "headers": [(b"content-length", b"%d" % sum(sizes))]}, receive
    )
    chunks = await stack.enter_async_context(budget.body(request))
    await anext(chunks)
    return chunks


def test_small_and_large_uploads_do_not_shut_each_other_out_and_give_all_back():
    budget = UploadBudget(Settings(max_request_mb=2, upload_budget_mb=4), Account(Ledger()))

    async def fill():
        async with AsyncExitStack() as stack:
            large = [await begin(stack, budget, 2 * MEGABYTE - 9, 9) for _ in range(2)]
            for _ in range(4):
                await begin(stack, budget, 200_000)
            with pytest.raises(TembrError, match="Too many uploads"):
                await begin(stack, budget, 200_000)
            await begin(stack, budget, 100_000)
            assert [len(await anext(chunks)) for chunks in large] == [9, 9]

    for _ in range(2):
        asyncio.run(fill())
