"""Drives headless Chromium over its DevTools pipe, and Firefox by Marionette, with real input events. Neither gets the network."""

import base64
import json
import os
import select
import signal
import socket
import subprocess
import time

# The code that Chromium needs for a key's default action, and the character that stands for the key in WebDriver.
KEYS = {"Backspace": (8, "\ue003"), "Tab": (9, "\ue004"), "Enter": (13, "\ue006"), "Shift": (16, "\ue008"), "Control": (17, "\ue009"),
        "Escape": (27, "\ue00c"), "PageUp": (33, "\ue00e"), "PageDown": (34, "\ue00f"), "End": (35, "\ue010"), "Home": (36, "\ue011"),
        "ArrowLeft": (37, "\ue012"), "ArrowUp": (38, "\ue013"), "ArrowRight": (39, "\ue014"), "ArrowDown": (40, "\ue015")}


class User:
    """What both browsers do alike. A stroke is a key's name, after any modifiers, as in Shift+Tab."""

    def box(self, selector):
        """It is scrolled into sight first."""
        return self.evaluate(f"((found) => (found.scrollIntoView({{block: 'nearest'}}), found.getBoundingClientRect().toJSON()))(document.querySelector({selector!r}))")

    def text(self, selector):
        return self.evaluate(f"document.querySelector({selector!r}).innerText")

    def click(self, selector, x=5, y=5):
        box = self.box(selector)
        self.drag(box["x"] + x, box["y"] + y, box["x"] + x)

    def type(self, selector, text, *strokes):
        """In place of the field's text."""
        self.click(selector, 20, 10)
        self.press("Control+a", "Backspace", *text, *strokes)

    def go(self, steps):
        """Back or forward, within the page."""
        self.evaluate(f"new Promise((done) => (addEventListener('popstate', () => done()), history.go({steps})))")

    def next_frame(self):
        """The time in ms since the page began to load, once all is drawn."""
        return self.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))")


class Browser(User):
    """Chromium."""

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
        """Afresh, even if only its fragment is new."""
        if self.evaluate("location.href.split('#')[0]") == url.split("#")[0]:
            self.load("Page.navigate", url="about:blank")
        self.load("Page.navigate", url=url)

    def reload(self):
        self.load("Page.reload")

    def load(self, method, **parameters):
        self.events.clear()
        self.call(method, **parameters)
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def errors(self):
        """Any request but that for the page is one."""
        logged = [each for each in self.seen("Log.entryAdded") if each["entry"]["level"] == "error"]
        return self.seen("Runtime.exceptionThrown") + logged + self.seen("Network.requestWillBeSent")[1:]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def hover(self, x, y):
        self.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)

    def drag(self, x, y, to_x):
        self.hover(x, y)
        for kind, at in (("mousePressed", x), *[("mouseMoved", to_x)] * (to_x != x), ("mouseReleased", to_x)):
            self.call("Input.dispatchMouseEvent", type=kind, x=at, y=y, button="left", clickCount=1)

    def swipe(self, x, y, to_x):
        for kind, at in (("touchStart", [x]), ("touchMove", [(x + to_x) / 2]), ("touchMove", [to_x]), ("touchEnd", [])):
            self.call("Input.dispatchTouchEvent", type=kind, touchPoints=[{"x": each, "y": y} for each in at])

    def wheel(self, x, y, distance, with_control=False):
        self.call("Input.dispatchMouseEvent", type="mouseWheel", x=x, y=y, deltaX=0, deltaY=distance, modifiers=2 * with_control)

    def press(self, *strokes):
        for stroke in strokes:
            *held, key = stroke.split("+")
            text = "" if "Control" in held else "\r" if key == "Enter" else "" if key in KEYS else key
            code = KEYS[key][0] if key in KEYS else ord(key.upper()) if key.isalnum() or key == " " else 0
            event = {"key": key, "windowsVirtualKeyCode": code, "modifiers": 2 * ("Control" in held) + 8 * ("Shift" in held)}
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])


class Firefox(User):
    # It listens on a free port of the loopback interface, and resolves no name.
    PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5, "general.smoothScroll": False,
                   "network.captive-portal-service.enabled": False, "network.connectivity-service.enabled": False, "dom.w3c_touch_events.enabled": 1}

    def __init__(self, folder, width=1400, height=1300):
        profile = folder / "firefox"
        profile.mkdir()
        (profile / "user.js").write_text("".join(f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in self.PREFERENCES.items()))
        self.process = subprocess.Popen(["firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", profile], start_new_session=True,
                                        env={**os.environ, "HOME": str(folder), "MOZ_HEADLESS_WIDTH": str(width), "MOZ_HEADLESS_HEIGHT": str(height + 100)},
                                        stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        port, deadline = profile / "MarionetteActivePort", time.monotonic() + 120
        while not (port.exists() and port.read_text()):
            if time.monotonic() > deadline:
                os.killpg(self.process.pid, signal.SIGKILL)
                raise AssertionError("Firefox does not start")
            time.sleep(0.05)
        with socket.create_connection(("127.0.0.1", int(port.read_text())), timeout=120) as connection:
            self.stream = connection.makefile("rwb")
        self.receive()
        self.call("NewSession")
        self.call("SetWindowRect", width=width, height=height + 100)

    def close(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.stream.close()

    def receive(self):
        size = b""
        while (digit := self.stream.read(1)).isdigit():
            size += digit
        return json.loads(self.stream.read(int(size)))

    def call(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert not error, error
        return result and result.get("value")

    def open(self, url):
        self.call("Navigate", url="about:blank")
        self.load("Navigate", url=url)

    def reload(self):
        self.load("Refresh")

    def load(self, command, **parameters):
        self.call(command, **parameters)
        self.evaluate("(window.errors = [], addEventListener('error', ({message}) => window.errors.push(message)))")

    def errors(self):
        return self.evaluate("window.errors")

    def evaluate(self, expression):
        return self.call("ExecuteScript", script=f"return {expression}", args=[])

    def point(self, kind, *actions):
        """A pair stands for a move there."""
        steps = [{"type": each, "button": 0} if isinstance(each, str) else {"type": "pointerMove", "x": round(each[0]), "y": round(each[1])} for each in actions]
        self.call("PerformActions", actions=[{"type": "pointer", "id": kind, "parameters": {"pointerType": kind}, "actions": steps}])

    def hover(self, x, y):
        self.point("mouse", (x, y))

    def drag(self, x, y, to_x):
        self.point("mouse", (x, y), "pointerDown", *[(to_x, y)] * (to_x != x), "pointerUp")

    def swipe(self, x, y, to_x):
        self.point("touch", (x, y), "pointerDown", ((x + to_x) / 2, y), (to_x, y), "pointerUp")

    def wheel(self, x, y, distance, with_control=False):
        held = [{"type": kind, "value": KEYS["Control"][1]} if with_control and kind != "pause" else {"type": "pause"} for kind in ("keyDown", "pause", "keyUp")]
        turn = [{"type": "pause"}, {"type": "scroll", "x": round(x), "y": round(y), "deltaX": 0, "deltaY": distance}]
        self.call("PerformActions", actions=[{"type": "key", "id": "keys", "actions": held}, {"type": "wheel", "id": "wheel", "actions": turn}])

    def press(self, *strokes):
        steps = []
        for stroke in strokes:
            keys = [KEYS[key][1] if key in KEYS else key for key in stroke.split("+")]
            steps += [{"type": "keyDown", "value": key} for key in keys] + [{"type": "keyUp", "value": key} for key in reversed(keys)]
        self.call("PerformActions", actions=[{"type": "key", "id": "keys", "actions": steps}])

    def screenshot(self):
        return base64.b64decode(self.call("TakeScreenshot", full=False))
