"""One chat endpoint in each web framework, plain and streamed, and a client's request to it."""

import json
from types import ModuleType

import openai
import pydantic

from tests.frameworks.model import NAME
from tests.frameworks.programs import QUESTION, client_of

SSE = "text/event-stream"


def complete(client, question, stream=False):
    messages = [{"role": "user", "content": question}]
    return client.chat.completions.create(model=NAME, messages=messages, stream=stream)


def frame(chunk):
    return f"data: {chunk.model_dump_json()}\n\n"


def flask_site(model, wrap, watch, stream):
    from flask import Flask, Response, jsonify, request, stream_with_context

    app, client = Flask(__name__), wrap(client_of(model, openai.OpenAI))

    @app.post("/chat/<session_id>")
    @watch(prompt=lambda session_id: request.json["question"])
    def chat(session_id):
        def frames():
            yield from map(frame, complete(client, request.json["question"], stream=True))

        if stream:
            return Response(stream_with_context(frames()), mimetype=SSE)
        return jsonify(complete(client, request.json["question"]).model_dump()), 200

    with app.test_client().post("/chat/s1", json={"question": QUESTION}) as response:
        return response.status_code, dict(response.headers), response.data


class Chat(pydantic.BaseModel):
    question: str
    session_id: str


def fastapi_site(model, wrap, watch, stream):
    from fastapi import FastAPI
    from fastapi.responses import StreamingResponse
    from fastapi.testclient import TestClient

    app, client = FastAPI(), wrap(client_of(model))

    @app.post("/chat")
    @watch()
    async def chat(body: Chat):
        async def frames():
            async for chunk in await complete(client, body.question, stream=True):
                yield frame(chunk)

        if stream:
            return StreamingResponse(frames(), media_type=SSE)
        return await complete(client, body.question)

    response = TestClient(app).post("/chat", json={"question": QUESTION, "session_id": "s1"})
    return response.status_code, dict(response.headers), response.content, app.openapi()


def django_site(model, wrap, watch, stream):
    from django.http import JsonResponse, StreamingHttpResponse
    from django.test import Client, override_settings
    from django.urls import path

    client = wrap(client_of(model, openai.OpenAI))

    @watch(prompt=lambda request, session_id: json.loads(request.body)["question"])
    def chat(request, session_id):
        question = json.loads(request.body)["question"]

        def frames():
            yield from map(frame, complete(client, question, stream=True))

        if stream:
            return StreamingHttpResponse(frames(), content_type=SSE)
        return JsonResponse(complete(client, question).model_dump())

    urls = ModuleType("urls")
    urls.urlpatterns = [path("chat/<session_id>", chat)]
    with override_settings(ROOT_URLCONF=urls):
        response = Client().post("/chat/s1", {"question": QUESTION}, "application/json")
        return response.status_code, dict(response.headers), response.getvalue()


SITES = {"flask": flask_site, "fastapi": fastapi_site, "django": django_site}
