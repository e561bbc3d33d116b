"""asyncio tasks whose chains of awaits are known. Usage: python_tasks.py SCENARIO SECONDS"""

import asyncio
import sys
import time


async def brief():
    await asyncio.sleep(0.01)


async def lengthy():
    loop = asyncio.get_running_loop()
    future = loop.create_future()
    loop.call_later(0.03, future.set_result, None)
    await future  # the lengthy await


async def alternate():
    spent = {brief: 0, lengthy: 0}
    while time.monotonic() < end:
        for call in spent:
            began = time.monotonic()
            await call()
            spent[call] += time.monotonic() - began
    print("lengthy", spent[lengthy] / sum(spent.values()))


async def rest():
    await asyncio.sleep(end - time.monotonic())


async def direct():
    await asyncio.create_task(rest())


async def waiting():
    await asyncio.wait([asyncio.create_task(rest())])


async def limited():
    await asyncio.wait_for(rest(), 1000)


async def grouped():
    if sys.version_info >= (3, 11):
        async with asyncio.TaskGroup() as group:
            group.create_task(rest())


async def items():
    yield await rest()


async def iterating():
    async for _ in items():
        pass


async def detached():
    await rest()


async def tree():
    task = asyncio.create_task(detached())
    await asyncio.gather(alternate(), direct(), waiting(), asyncio.gather(limited(), grouped()), iterating())
    await task


async def left_leaf():
    await asyncio.sleep(0)


async def right_leaf():
    await asyncio.sleep(0)


async def left():
    while time.monotonic() < end:
        await left_leaf()
        await asyncio.create_task(left_leaf())


async def right():
    while time.monotonic() < end:
        await asyncio.gather(right_leaf(), right_leaf())
        await right_leaf()


async def changing():
    await asyncio.gather(*[side() for side in (left, right) * 4])


async def crowd():
    await asyncio.gather(*[detached() for _ in range(10000)])


async def main():
    asyncio.get_running_loop().call_later(0.02, lambda: print("ready", flush=True))
    await globals()[sys.argv[1]]()


end = time.monotonic() + float(sys.argv[2])
asyncio.run(main())
