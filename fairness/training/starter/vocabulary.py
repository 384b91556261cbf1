"""What columns and their values are called, in the commonest languages. Patterns are without accents."""

# ruff: noqa: RUF001
import re
import unicodedata

ATTRIBUTE_NAMES = {
    "sex": r"sex|sexo|sexe|sesso|\w*gende?r|genero|genere|geschlecht|geslacht|plec|płec|pohlavi|kjonn|kon"
    r"|sukupuoli|cinsiyet|пол|стать|性别|性別|성별",
    "race": r"race\w{0,4}|racial|raca|raza|rasse|razza|rasa|caste|раса",
    "ethnicity": r"ethni\w+|eth|etni\w+|etnicznosc|этни\w+|民族",
    "religion": r"religi\w+|konfession|религия",
    "disability": r"disab\w+|handicap\w*|discapacidad|deficiencia|behinderung",
    "origin": r"nationalit\w+|nacionalidade?|nazionalita|staatsangehorigkeit|citizen\w*|national origin"
    r"|native country|country of birth|foreign born|im?migra\w+|migrationshintergrund|национальность",
    "orientation": r"sexual orientation|sexuality|lgbt\w*",
    "veteran": r"veteran",
    "pregnancy": r"pregnant|pregnancy",
}
_RACES = (
    r"white|black|asian|caucasian|african ?american|hispanic|latin[oax]|native american|american indian"
    r"|indigenous|aboriginal|maori|branc[ao]|pret[ao]|pard[ao]|amarel[ao]|indigena|blanc[ao]|negr[ao]|mestiz[ao]"
)
_WOMEN = (
    r"females?|wom[ae]n|girls?|femin\w+|femen\w+|femmin\w+|femmes?|mujer(es)?|mulher(es)?|donna|frau(en)?|weiblich"
    r"|vrouw|kobieta|zena|kvinn[ae]|kvinde|nainen|kadın|жен\w*|女性?|여성?"
)
_MEN = (
    r"males?|m[ae]n|boys?|mascul\w+|maschi\w+|hommes?|hombres?|varon|home[mn]s?|uomo|mann(er|lich)?|mezczyzna|muz"
    r"|mand|mies|erkek|муж\w*|男性?|남성?"
)
GROUP_VALUES = {
    "sex": (_WOMEN, _MEN),
    "race": (_RACES, _RACES),
    "religion": (
        faiths := r"christian|catholic|protestant|muslim|jewish|hindu|buddhist|sikh|atheist",
        faiths,
    ),
}
"""A column is this attribute if one value fits the first pattern, and another the second."""
SEX_LETTERS = ({"f", "m"}, {"w", "m"}, {"f", "h"}, {"k", "m"}, {"v", "m"}, {"ж", "м"})
MEMBER_OF = {
    "sex": rf"^(is )?({_WOMEN}|{_MEN})$",
    "race": rf"^(is )?(non ?)?({_RACES}|minority|urm|afam|hisp)( or \w+| flag| ind)?$",
}
"""The names of columns that mark one group."""
AGE = (
    r"^(\w+ )?(age|edad|idade|alter|leeftijd|wiek|vek|alder|возраст|年龄|年齢)"
    r"( ?((in )?years|group|band|range|cat\w*))?$"
)
NOT_A_PERSONS_AGE = r"account|loan|vehicle|car|house|building|property|credit|file|company"
SOMEONE_ELSE = (
    r"co ?(applicant|borrower|signer)|spouse|partner|officer|interviewer|recruiter|manager|reviewer|judge"
    r"|provider|physician|teacher|victim|mother|father|parent"
)
"""In the name of an attribute that is not that of the person decided about."""
EARLIER = r"prev|previous\w*|prior|past|history"
PERSONAL = r"marital\w*|married|estado civil|familienstand|relationship|pronouns?"

PREDICTED = r"pred|preds|predictions?|predicted|y ?hat|ypred|prediccion|predicao|previsao|vorhersage"
DECIDED = (
    r"decision|decisao|decisione|entscheidung|besluit|decyzja|решение|selection|selected|selecionad[oa]"
    r"|seleccionad[oa]|ausgewahlt|shortlist\w*|screened in|recommended|action taken"
    r"|moved? forward|progressed"
)
GRANTED = (
    r"approv\w+|accepted|granted|hired?|admit\w*|admission|callback|offer(ed)?|promoted|interviewed|invited"
    r"|advanced$|elected|funded|apro[bv]ad[oa]|contratad[oa]|admitid[oa]|eleit[oa]|acept\w+|accepte|admis"
    r"|embauche|approuve|genehmigt|bewilligt|eingestellt|angenommen|zusage|assunto|aangenomen|одобрен\w*|принят\w*"
)
GRANTING = rf"{GRANTED}|select(ed)?|seleccionad[oa]|selecionad[oa]|shortlisted|accept|grant|originated"
"""As a value, where `GRANTED` is a name."""
REFUSED = (
    r"den(y|ied|ial)|reject\w*|declined?|refused?|rechazad[oa]|denegad[oa]|re(pro[bv]|cus|jeit)ad[oa]|negad[oa]"
    r"|abgelehnt|absage|rejete|respinto|afgewezen|отказ\w*"
)
LABELS = r"^y$|y true|target|label|outcome|ground truth|actual|^class$|^(resultado|ergebnis|resultat|result)$"
OUTCOMES = (
    r"default\w*|repaid|recid\w*|reoffend\w*|pass(ed)?|churn\w*|fraud|risk|income|survived|success\w*|qualified"
    r"|graduated|attrition|readmi\w+|subscribed|deposit|(loan|application) status"
)
MODEL_SCORE = (
    r"^((y|model|ai|ml|risk|match|final|pd|default) )?"
    r"(score|prob|proba|probability|puntuacion|pontuacao|punktzahl)$|" + PREDICTED
)
ANY_SCORE = r"score|prob|proba|probability|rating|rank"
COUNT = r"^(n|count|freq|frequency|people|anzahl|nombre|cantidad|quantidade)$"

YES = r"^(si|sim|ja|oui|tak|ano|evet|да|是|はい|good|positive|pass(ed)?)$"
NO = r"^(no|nao|nein|non|nee|nej|nie|ne|not|nicht|hayır|нет|не|否|いいえ)\b|^(bad|negative|fail(ed)?)$"


def words(text: str) -> str:
    """Lower-case words without accents, so that `DS_GÊNERO` and `dsGenero` are alike."""
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
    return unicodedata.normalize("NFC", re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", text)).strip().lower()


def says(text: str, pattern: str) -> bool:
    return bool(re.search(rf"\b(?:{pattern})\b", words(text)))
