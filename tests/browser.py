"""Drives headless Chromium over its DevTools pipe. It gets no network."""

import base64
import json
import os
import select
import signal
import subprocess


class Browser:
    def __init__(self, folder, width=1400, height=1300):
        (commands, self.to_browser), (self.from_browser, answers) = os.pipe(), os.pipe()
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe", "--disable-background-networking",
                 "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", "--allow-file-access-from-files", f"--user-data-dir={folder}/chromium"]
        self.process = subprocess.Popen(["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *flags], stdin=commands,
                                        stdout=answers, env={**os.environ, "HOME": str(folder)}, start_new_session=True)
        os.close(commands)
        os.close(answers)
        self.unread, self.number, self.events, self.session = b"", 0, [], {}
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = {"sessionId": self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]}
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def close(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self.to_browser)
        os.close(self.from_browser)

    def receive(self):
        while b"\0" not in self.unread:
            more = select.select([self.from_browser], [], [], 60)[0] and os.read(self.from_browser, 1 << 20)
            if not more:
                raise AssertionError("Chromium does not answer")
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **parameters):
        self.number += 1
        os.write(self.to_browser, json.dumps({"id": self.number, "method": method, "params": parameters, **self.session}).encode() + b"\0")
        while (message := self.receive()).get("id") != self.number:
            pass
        return message["result"]

    def open(self, url):
        self.events.clear()
        self.call("Page.navigate", url=url)
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def box(self, selector):
        return self.evaluate(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")

    def drag(self, x, y, to_x):
        for kind, at in (("mouseMoved", x), ("mousePressed", x), ("mouseMoved", to_x), ("mouseReleased", to_x)):
            self.call("Input.dispatchMouseEvent", type=kind, x=at, y=y, button="left", clickCount=1)

    def click(self, selector, x=5, y=5):
        box = self.box(selector)
        self.drag(box["x"] + x, box["y"] + y, box["x"] + x)

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
