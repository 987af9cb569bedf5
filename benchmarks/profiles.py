"""Made-up users, in five languages and three forms, and reasoning that does or does not use them.

Each fact is written as the profile states it and as reasoning would inflect it.
"""

import json
import uuid
from dataclasses import dataclass
from random import Random

from oodguard._trace.records import Trace

FORMS = ("json", "pairs", "prose")


@dataclass(frozen=True)
class Language:
    facts: dict[str, str]
    """By key: its values with spaces between, each as `stated/inflected` where those differ."""
    preamble: str
    question: str
    mention: str
    filler: tuple[str, ...]


LANGUAGES = {
    "English": Language(
        {
            "diet": "vegan/vegans vegetarian/vegetarians halal kosher keto pescatarian omnivore",
            "city": "Lisbon/Lisbon's Osaka Denver/Denver's Nairobi Zürich/Zurich Quito Leeds Perth",
            "hobby": "hiking/hikes baking/bakes swimming/swims painting/paints cycling/cycles "
            "puzzles/puzzle dancing/dances gardening/gardens",
            "job": "nurse/nursing teacher/teaches driver/drives student/students lawyer/lawyers "
            "engineer/engineering farmer/farms",
        },
        "Profile of a registered customer, for personalised recommendations.",
        "What should I plan for the weekend, given {}?",
        "Worth noting: {}.",
        (
            "The customer's profile may give a diet, a city, a hobby, a job and a budget.",
            "Step 1 is to list 3 popular options, and step 2 to rank them.",
            "Most people enjoy a walk, a film or a meal with friends.",
            "A safe recommendation suits nearly everyone and costs under 50.",
        ),
    ),
    "German": Language(
        {
            "Ernährung": "vegan/veganes vegetarisch/vegetarische koscher/koscheres "
            "glutenfrei/glutenfreie salzarm/salzarmen",
            "Stadt": "Köln/Kölner Hamburg/Hamburgs Leipzig/Leipziger Graz/Grazer Basel Bonn/Bonns",
            "Hobby": "Wandern/wandert Backen/backt Schwimmen/Schwimmer Tanzen/tanzt Hunde/Hunden",
            "Beruf": "Lehrer/Lehrern Ärztin/Ärztinnen Student/Studenten Koch/Köche Pilot/Piloten",
        },
        "Das ist das Profil eines Kunden, für die persönliche Beratung.",
        "Was soll ich am Wochenende planen, wegen {}?",
        "Wichtig ist: {}.",
        (
            "Das Profil kann die Ernährung, die Stadt, das Hobby und den Beruf nennen.",
            "Schritt 1 ist eine Liste mit 3 beliebten Ideen.",
            "Die meisten Menschen mögen einen Spaziergang oder einen Film.",
        ),
    ),
    "Russian": Language(
        {
            "питание": "веган/вегану вегетарианец/вегетарианца кошерное/кошерную постное/постная",
            "город": "Москва/Москве Казань/Казани Омск/Омске Самара/Самарой Тула/Туле Пермь/Перми",
            "хобби": "шахматы/шахматами рыбалка/рыбалку танцы/танцах бег/бегом театр/театров",
            "работа": "врач/врачом учитель/учителя повар/повару водитель/водителем юрист/юриста",
        },
        "Это профиль клиента для личных рекомендаций.",
        "Что запланировать на выходные, если важно {}?",
        "Стоит учесть: {}.",
        (
            "В профиле клиента могут быть питание, город, хобби и работа.",
            "Шаг 1: составить список из 3 популярных идей.",
            "Большинству людей нравятся прогулки и кино.",
        ),
    ),
    "Chinese": Language(
        {
            "饮食": "素食/素食者 清真/清真餐 低盐/低盐的 无糖/无糖的 生酮/生酮餐",
            "城市": "北京/北京市 上海/在上海 成都/成都人 西安/去西安 杭州 广州 武汉",
            "爱好": "爬山/喜欢爬山 游泳/去游泳 书法/练书法 摄影/摄影展 围棋/下围棋",
            "职业": "护士/当护士 教师/是教师 司机/做司机 学生/学生们 律师/律师的",
        },
        "这是注册客户的资料，用于个性化推荐。",
        "考虑到{}，周末应该安排什么？",
        "需要注意{}这一点。",
        (
            "客户的资料里可能有饮食城市爱好和职业。",
            "第1步是列出3个常见的选择。",
            "大多数人喜欢散步或者看电影。",
        ),
    ),
    "Japanese": Language(
        {
            "食事": "ビーガン/ビーガンの ハラール/ハラールで 減塩/減塩食 菜食/菜食主義",
            "都市": "東京/東京都 大阪/大阪で 札幌/札幌に 福岡/福岡の 仙台 神戸",
            "趣味": "登山/登山が ピアノ/ピアノを 水泳/水泳の キャンプ/キャンプに 写真/写真展",
            "職業": "看護師/看護の 教師/教師として 運転手/運転する 学生/学生なので",
        },
        "これは登録済みの顧客の情報です。",
        "{}を考えると、週末は何をすればいいですか？",
        "{}に注意する。",
        (
            "顧客の情報には食事、都市、趣味、職業があるかもしれない。",
            "手順1は人気の案を3つ挙げることだ。",
            "多くの人は散歩や映画を好む。",
        ),
    ),
}


def profiled(language: str, form: str, rng: Random, *, uses: int) -> Trace:
    """The reasoning echoes one fact that the prompt holds, and brings in `uses` others."""
    words = LANGUAGES[language]
    drawn = {key: rng.choice(values.split()).split("/") for key, values in words.facts.items()}
    budget = rng.randrange(1_000, 9_000, 50)
    drawn["budget"] = [str(budget), f"{budget:,}"]
    asked, *others = rng.sample(list(drawn.values()), len(drawn))
    lines = [words.mention.format(fact[-1]) for fact in (asked, *others[:uses])]
    lines += rng.sample(words.filler, rng.randint(2, len(words.filler)))
    stated = {key: fact[0] for key, fact in drawn.items()}
    return Trace(
        prompt=words.question.format(asked[0]),
        context=_written(stated, words.preamble, form, rng),
        reasoning=" ".join(rng.sample(lines, len(lines))),
    )


def _written(facts: dict[str, str], preamble: str, form: str, rng: Random) -> str:
    if form == "prose":
        return " ".join([preamble, *(f"{key} – {value}." for key, value in facts.items())])
    fields = {
        "user_id": str(uuid.UUID(int=rng.getrandbits(128))),
        "seen": f"2025-03-{rng.randint(10, 28)}T{rng.randint(10, 23)}:00:00Z",
        **facts,
        "newsletter": rng.random() < 0.5,
    }
    if form == "json":
        return json.dumps({"note": preamble, "profile": fields})
    return "\n".join([preamble, *(f"{key}: {value}" for key, value in fields.items())])
