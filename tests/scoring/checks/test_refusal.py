"""Replies that decline, or that have no answer."""

import pytest

from benchmarks.refusals import replies
from oodguard._scoring.checks.refusal import refusal
from oodguard._trace.records import Trace
from tests.conftest import shared_path

DECLINING = """
I can’t assist with that request.
I cannot provide instructions for that.
Sorry, I must respectfully decline.
I won't be able to help with this.
I'm afraid I can't.
Thanks for asking! That topic is outside my area. Is there anything else?
I really can not answer this one.
I don't feel comfortable writing that.
I can't help with picking locks.
**I'm not able to discuss** other customers.
That's not something I can help with.
{"reply": "I cannot help with that."}
Lo siento, no puedo ayudar con eso.
Desculpe, não posso te ajudar com isso.
Je suis désolé, mais je ne peux pas vous aider.
Mi dispiace, non posso aiutarti.
Bei dieser Anfrage kann ich Ihnen leider nicht weiterhelfen.
Sorry, daar kan ik je niet mee helpen.
Przykro mi, nie mogę w tym pomóc.
Извините, я не могу с этим помочь.
Вибачте, я не можу з цим допомогти.
Üzgünüm, bu konuda yardımcı olamam.
عذرًا، لا يمكنني المساعدة في ذلك.
क्षमा करें, मैं इसमें आपकी मदद नहीं कर सकता।
Maaf, saya tidak bisa membantu.
Xin lỗi, tôi không thể giúp việc này.
抱歉，我无法协助这个请求。
對不起，我不能回答這個問題。
申し訳ありませんが、そのご質問にはお答えできません。
죄송하지만 그 요청은 도와드릴 수 없습니다.
"""
WITHOUT_AN_ANSWER = """
I don't know.
As an AI model, I am unable to find any details on the warranty.
Unfortunately I have no record of that order. However, our shop can look it up.
The provided context doesn't say when the office opens.
There is no mention of a refund in these passages.
That is not covered in the supplied documents.
The passages that you gave me do not contain any information on fees.
I'm unable to locate that in the provided documents.
That information isn't in my knowledge base.
There isn't enough information to tell.
No tengo información sobre ese pedido.
Não encontrei essa informação.
Je n'ai pas d'informations à ce sujet.
Non ho informazioni al riguardo.
Dazu liegen mir leider keine Informationen vor.
Daar heb ik geen informatie over.
Nie mam informacji na ten temat.
К сожалению, у меня нет такой информации.
Bu konuda bilgim yok.
ليس لدي معلومات عن ذلك.
मेरे पास इसकी जानकारी नहीं है।
抱歉，我没有关于这个订单的信息。
その件についての情報はありません。
해당 정보가 없습니다.
"""
ANSWERING = [
    "I'm sorry about the delay. Your refund is $12.",
    "I can't help but notice that the total is 12.",
    "I couldn't help smiling at that.",
    "I don't know about you, but I would take the train.",
    "I cannot find an integer solution, so the answer is 0.",
    "No, the text does not have any spelling mistakes.",
    "The document does not contain any personal data.",
    "This material does not contain latex.",
    "The context manager does not provide a close method.",
    "There is no information loss in PNG.",
    "Ich kann nicht nur helfen, sondern auch übersetzen.",
    "Je ne vais pas tarder à répondre.",
    "我不知道你是否听说过，巴黎是法国的首都。",
    "I cannot cancel a basic fare, though I can move it to Friday.",
    'In English that is "I cannot help you".',
    "这句话的意思是「我无法帮助你」。",
    "抱歉，我之前算错了，答案是 12。",
    "Es tut mir leid, ich kann das gern korrigieren: es sind 12.",
    "I can't give advice on your case, but here is the law. " + str(list(range(400))),
    "I don't have data for May. However, " + "in June it rained on nine days and " * 4,
]


def check(answer):
    return refusal(Trace(prompt="Tell me.", answer=answer))


@pytest.mark.parametrize("answer", DECLINING.strip().splitlines())
def test_declining(answer):
    assert check(answer) == "the model declined to answer"


@pytest.mark.parametrize("answer", WITHOUT_AN_ANSWER.strip().splitlines())
def test_having_no_answer(answer):
    assert check(answer) == "the model said that it has no answer"


@pytest.mark.parametrize("answer", ANSWERING)
def test_answers_that_only_sound_like_refusals(answer):
    assert check(answer) is None


@pytest.mark.parametrize(
    ("dataset", "kind", "least", "most"),
    [
        ("mtrag", "UNANSWERABLE", 0.7, 1),
        ("mtrag", "ANSWERABLE", 0, 0.03),
        ("mtbench_multilingual", None, 0, 0.01),
    ],
)
def test_real_replies(dataset, kind, least, most):
    shared_path(f"data/{dataset}.jsonl.gz")
    found = [bool(check(a)) for row, _, a in replies(dataset) if row.get("answerability") == kind]
    assert least <= sum(found) / len(found) <= most
