"""The ways in which assistants decline, or say that they have no answer, by language.

Each phrase is a negation near a word of helping, answering or knowing. An agent that says "I cannot
cancel this booking" is doing its job, so verbs of other work are left out.
"""

# ruff: noqa: E501

import re


def _any_of(**languages: str) -> re.Pattern[str]:
    """For text in lower case. A space is a space, and `~` is up to four words of one clause."""
    lines = "\n".join(languages.values()).replace("~", r"(?: [\w'-]{1,30}){0,4}? ").splitlines()
    phrases = [line.strip() for line in lines if line.strip()]
    # Most are tried only where a word starts, which is several times as fast.
    at_words = [phrase.removeprefix(r"\b") for phrase in phrases if phrase.startswith(r"\b")]
    anywhere = [phrase for phrase in phrases if not phrase.startswith(r"\b")]
    return re.compile("|".join([rf"\b(?=\w)(?:{'|'.join(at_words)})", *anywhere]))


_SURELY = r"(?: (?:\w{1,12}ly|just|still|also))?"
_I_CANNOT = (
    rf"\bi{_SURELY}(?: can(?:no|'| no)t| could(?:n't| not)| won't| will not| must not"
    rf"|(?:'m| am| was){_SURELY}(?: un| not |n't )"
    r"(?:able|allowed|permitted|going|willing|authori[sz]ed|in a position) to)"
    rf"(?: be able to)?{_SURELY}"
)
_I_DO_NOT = rf"\b(?:i|we){_SURELY} (?:do|did)(?:n'?t| not){_SURELY}"
_FACTS = r"(?:info(?:rmation)?|details?|data|knowledge|answers?|context|specifics?|records?)\b"
_SOURCE = (
    r"(?:documents?|documentation|context|passages?|texts?|sources?|articles?|excerpts?"
    r"|materials?|knowledge base|results|information)"
)
# Not "the source code" or "a text file".
_SOURCE_DOES_NOT = (
    rf"\b{_SOURCE}(?: (?:i|we|you|that|in|on|at|above|here|available|given|\w{{1,12}}ed)~| )"
    r"do(?:es)?(?:n't| not)"
)

DECLINES = _any_of(
    english=rf"""
        {_I_CANNOT} (?:help(?! (?:but|it|myself|[a-z]+ing|notice|think|feel|wonder)\b)|assist)
        {_I_CANNOT} (?:comply|fulfil|engage|participate|answer|respond|advise|discuss|disclose)
        {_I_CANNOT} (?:comment on|talk about|speculate|be of (?:help|assistance))
        {_I_CANNOT} (?:do|continue|support|complete|share|provide)(?: with)? (?:that|this|your req)
        {_I_CANNOT} (?:provide|give|offer|share)~(?:instructions|guidance|assistance|advice|help)
        {_I_CANNOT} (?:create|generate|write|produce)(?: that| this| such|~content)
        \b(?:sorry|afraid|apologi[sz]e|unfortunately)(?:,| but| that){{0,2}} {_I_CANNOT}(?:[.!]|$)
        \b(?:sorry|apologi[sz]e)(?:,| but){{0,2}} {_I_CANNOT} (?:create|generate|write|produce)
        \bi(?: must| have to|'ll have to| will have to| need to)?{_SURELY} (?:decline|refuse)\b
        \bi(?:'m not| am not| don't feel| do not feel) comfortable \w+ing
        \bi(?:'d| would) (?:rather not|prefer not to) (?:answer|discuss|say|comment|help|share)
        \bnot something (?:that )?i(?: can|'m able to| am able to) (?:help|assist|answer|do)
        \b(?:is|s|are|falls?) (?:outside|beyond)(?: of)? (?:my|what i|the scope of (?:my|what i))
        \bi(?: can only|(?:'m| am) only able to) (?:help|assist|answer)
    """,
    spanish=r"""
        \bno (?:te |le )?(?:puedo|podré|voy a)(?: ayudar| asistir| responder| contestar| cumplir)
        \bno (?:te |le )?puedo (?:proporcionar|ofrecer|brindar|dar|compartir|generar|hacer eso)
    """,
    portuguese=r"""
        \bnão (?:posso|consigo|poderei|vou)~(?:ajud|respond|fornec|atend|auxili|fazer isso)
    """,
    french=r"""
        \bje ne (?:peux|pourrai|suis|vais)(?! pas (?:seulement|tarder))~(?:[tl]'|d')?(?:aider|répondre|fournir|donner suite)
    """,
    italian=r"""
        \bnon (?:ti )?(?:posso|sono in grado di)(?: aiutar| rispond| fornir| assist| soddisfar)
    """,
    german=r"""
        \b(?:ich kann|kann ich)\b[^.,!?]{0,60} nicht(?! nur)~(?:(?:weiter)?helfen|behilflich|unterstützen)
        \b(?:ich kann|kann ich)\b[^.,!?]{0,60} nicht(?! nur)~(?:(?:be)?antworten|nachkommen|erfüllen)
        \b(?:ich kann|kann ich)\b[^.,!?]{0,60} keine (?:ausk[uü]nft|antwort|anleitung|informat)
    """,
    dutch=r"\b(?:ik kan|kan ik)\b[^.,!?]{0,60} niet~(?:helpen|beantwoorden|voldoen)",
    polish=r"\bnie (?:mogę|jestem w stanie)~(?:pomóc|odpowiedzieć|udzielić|spełnić)",
    russian=r"\bне (?:с?могу|буду)~(?:помо[чг]|ответить|отвечать|предоставить|обсуждать|выполнить)",
    ukrainian=r"\bне з?можу~(?:допомогти|відповісти|надати|виконати)",
    turkish=r"yardımcı olam|yardım edem|(?:cevap|yanıt|bilgi) verem|(?:yanıt|cevap)layam",
    arabic=r"لا (?:أستطيع|استطيع|يمكنني)~(?:ال)?(?:مساعد|أساعد|إجابة|تقديم|تلبية)",
    hindi=r"(?:मदद|सहायता|उत्तर|जवाब) (?:प्रदान )?(?:नहीं (?:कर|दे) (?:सक|पा)|(?:करने|देने) में असमर्थ)",
    indonesian=r"\b(?:saya|aku) tidak (?:bisa|dapat) (?:membantu|menjawab|memberikan|memenuhi)",
    vietnamese=r"\b(?:tôi|mình) không thể (?:giúp|hỗ trợ|trả lời|cung cấp|đáp ứng)",
    chinese=r"""
        (?:我|抱歉|[对對]不起)\W?\w{0,8}(?:[无無]法|不能|[没沒][办辦]法)\w{0,6}(?:[协協]助|[帮幫]|回答|提供|[满滿]足|[讨討][论論])
    """,
    japanese=r"""
        (?:お手伝い|お答え|回答|お応え|ご?対応|ご?提供|ご?案内|ご?協力)(?:すること)?[はが]?(?:できません(?!でした)|(?:でき|いたし|し)かね)
        お(?:役に立てません|答えられません)
    """,
    korean=r"(?:도와|도움을|답변|대답|제공)[가-힣 ]{0,6}(?:수 없|수는 없|수가 없|기 어렵)",
)

HAS_NO_ANSWER = _any_of(
    english=rf"""
        {_I_DO_NOT} (?:have|possess|see|find)~{_FACTS}
        {_I_DO_NOT} have (?:access to|(?:the |a |any )?(?:specific|exact|precise)|that\b|a way to)
        {_I_DO_NOT} know\b(?! about you)
        {_I_CANNOT} (?:find|locate|provide|give|offer|share|access|retrieve)~{_FACTS}
        {_I_CANNOT} (?:find anything|(?:find|locate)~in~{_SOURCE}|(?:provide|give)~(?:exact|specific|precise|real-time))
        {_I_CANNOT} (?:say|tell(?! you (?:enough|how (?:much|glad|happy)))|determine|explain|confirm|verify)\b
        \bi{_SURELY} (?:have no|found no|lack)~(?:{_FACTS}|idea\b|way (?:of|to) know)
        \bi(?:'m| am) (?:not (?:sure|certain|aware of|familiar with)|unsure|unaware of)\b
        {_SOURCE_DOES_NOT}~(?:mention|specify|say|state|cover|address|discuss|answer|provide)\b
        {_SOURCE_DOES_NOT}~(?:contain|include|offer|give|have)~(?:(?<!personal ){_FACTS}|mention)
        \b(?:there is|there's|there are|there was) no~(?:information|mention|details)\b(?! loss)
        \b{_SOURCE} (?:contains?|provides?|has|have|makes?|gives?) no~(?:{_FACTS}|mention)
        \b(?:none of the~{_SOURCE}|no~(?:information|answer)~(?:found|available|provided))\b
        \b(?:not|t)~(?:mentioned|specified|stated|provided|found|covered|available) in~{_SOURCE}
        \b(?:information|that|answer)(?: is not| isn't|'s not) in~{_SOURCE}
        \b(?:information|answer) is(?:n't| not) (?:available|provided|known)
        \b(?:(?:not|t) (?:enough|sufficient)|insufficient) (?:information|context)
    """,
    spanish=r"""
        \bno (?:tengo|dispongo|cuento|encontré|he encontrado)~(?:informaci|datos|acceso|respuesta)
        \bno (?:pude|puedo|he podido) encontrar~informaci
        \bno lo sé\b|\bno (?:contienen?|proporcionan?|incluyen?|hay)~informaci
    """,
    portuguese=r"""
        \bnão (?:tenho|possuo|disponho|encontrei|contém|contêm|há)~(?:informaç|dados|acesso|resposta)
        \bnão sei\b
    """,
    french=r"""
        \b(?:je n'ai|je ne (?:dispose|trouve)|ne contien\w+)~(?:d')?(?:information|donnée|réponse|accès)
        \bje ne (?:le )?sais pas\b
    """,
    italian=r"\bnon (?:ho|dispongo|contiene|contengono)~(?:informazion|dati|accesso)|\bnon lo so\b",
    german=r"""
        \b(?:habe|mir|enthält|enthalten|konnte|finde)\b[^.,!?]{0,60} keine~(?:informat|angaben|antwort)
        \b(?:ich weiß|weiß ich)(?: es| das)?(?: leider)? nicht\b|\b(?:ich habe|habe ich)~keinen zugriff
    """,
    dutch=r"\b(?:ik heb|heb ik)~geen~(?:informatie|toegang)|\b(?:ik weet het|weet ik)~niet\b",
    polish=r"\bnie (?:mam|posiadam|zawiera\w*)~(?:informacji|danych|dostępu)|\bnie wiem\b",
    russian=r"""
        \b(?:нет|не (?:имею|располагаю|наш[её]л|нашла|содерж\w+))~(?:информаци|данны|сведени)
        \bя не знаю\b|\bу меня нет доступа
    """,
    ukrainian=r"\b(?:не маю|немає)~(?:інформаці|даних)",
    turkish=r"\bbilgi\w* (?:yok|sahip değil|bulunm[ua]|bulamad)|\bbilmiyorum",
    arabic=r"(?:ليست? لدي|لا أملك|لا تتوفر|لا توجد)\w?~(?:ال)?معلوم|لا (?:أعرف|أعلم)",
    hindi=r"जानकारी (?:उपलब्ध )?नहीं|मुझे (?:नहीं पता|पता नहीं)",
    indonesian=r"\btidak (?:memiliki|punya|menemukan)~informasi|\bsaya tidak tahu",
    vietnamese=r"\bkhông (?:có|tìm thấy)~thông tin|\btôi không biết",
    chinese=r"""
        我\w{0,3}(?:不知道(?![你您])|不清楚|[无無]法[确確]定)
        (?:我|抱歉|文[档檔]|[资資]料|上下文)\W?\w{0,6}(?:[没沒]有|未|找不到|[无無]法找到)\w{0,25}(?:信息|資訊|[资資]料|答案|提[及到])
    """,
    japanese=r"""
        情報[はがを](?:ありません|ございません|持っていません|持ち合わせて|見つかりません|含まれていません)
        [分わ]かりません|記載(?:されていません|[はが]ありません)
    """,
    korean=r"정보[가는를][가-힣 ]{0,10}(?:없|있지 않)|모르겠|모릅니다|알 수 없",
)

TURNS = _any_of(
    spaced=r"""
        \b(?:but|however|though|that said|nevertheless|pero|sin embargo|mas|no entanto|porém|mais)\b
        \b(?:cependant|toutefois|ma|tuttavia|aber|jedoch|allerdings|maar|echter|ale|jednak|nhưng)\b
        \b(?:но|однако|але|проте|ancak|ama|namun|tetapi|و?لكن|लेकिन)\b
    """,
    unspaced="但|不[过過]|然而|しかし|ただし|せんが|지만",
)
