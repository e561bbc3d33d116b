"""Requests to a Flask app that renders a template, without a network between."""

import sys

import flask

app = flask.Flask(__name__)
page = app.jinja_env.from_string("<ul>{% for item in items %}<li>{{ item }}</li>{% endfor %}</ul>")


@app.route("/items/<int:count>")
def items(count: int) -> str:
    return flask.render_template(page, items=range(count))


client = app.test_client()
for _ in sys.stdin:
    for i in range(100):
        client.get(f"/items/{i % 50}")
    print("done", flush=True)
