//! The languages that Whisper models have tokens for.

/// Each code, with its usual name and then any others.
const LANGUAGES: &str = "\
    af:afrikaans,am:amharic,ar:arabic,as:assamese,az:azerbaijani,ba:bashkir,be:belarusian,bg:bulgarian,bn:bengali,\
    bo:tibetan,br:breton,bs:bosnian,ca:catalan:valencian,cs:czech,cy:welsh,da:danish,de:german,el:greek,en:english,\
    es:spanish:castilian,et:estonian,eu:basque,fa:persian,fi:finnish,fo:faroese,fr:french,gl:galician,gu:gujarati,\
    ha:hausa,haw:hawaiian,he:hebrew,hi:hindi,hr:croatian,ht:haitian creole:haitian,hu:hungarian,hy:armenian,\
    id:indonesian,is:icelandic,it:italian,ja:japanese,jw:javanese,ka:georgian,kk:kazakh,km:khmer,kn:kannada,\
    ko:korean,la:latin,lb:luxembourgish:letzeburgesch,ln:lingala,lo:lao,lt:lithuanian,lv:latvian,mg:malagasy,\
    mi:maori,mk:macedonian,ml:malayalam,mn:mongolian,mr:marathi,ms:malay,mt:maltese,my:myanmar:burmese,ne:nepali,\
    nl:dutch:flemish,nn:nynorsk,no:norwegian,oc:occitan,pa:punjabi:panjabi,pl:polish,ps:pashto:pushto,pt:portuguese,\
    ro:romanian:moldavian:moldovan,ru:russian,sa:sanskrit,sd:sindhi,si:sinhala:sinhalese,sk:slovak,sl:slovenian,\
    sn:shona,so:somali,sq:albanian,sr:serbian,su:sundanese,sv:swedish,sw:swahili,ta:tamil,te:telugu,tg:tajik,\
    th:thai,tk:turkmen,tl:tagalog,tr:turkish,tt:tatar,uk:ukrainian,ur:urdu,uz:uzbek,vi:vietnamese,yi:yiddish,\
    yo:yoruba,yue:cantonese,zh:chinese:mandarin";

/// The code of a language that is given by its name, its code, or a tag such as `en-US`.
pub fn code(given: &str) -> String {
    let given = given.trim().to_lowercase();
    let given = given.split(['-', '_']).next().unwrap_or_default();
    spellings(given).next().unwrap_or(given).to_owned()
}

/// The English name of a language, in lower case.
pub fn name(code: &str) -> &str {
    spellings(code).nth(1).unwrap_or(code)
}

fn spellings(one: &str) -> impl Iterator<Item = &'static str> {
    let mut languages = LANGUAGES.split(',').map(|language| language.split(':'));
    languages.find(|spellings| spellings.clone().any(|spelling| spelling == one)).into_iter().flatten()
}

#[test]
fn names_codes_and_tags_lead_to_one_code() {
    assert_eq!(["German", "de", " DE-at", "de_CH"].map(code), ["de"; 4]);
    assert_eq!(["Cantonese", "mandarin", "haitian creole", "xx"].map(code), ["yue", "zh", "ht", "xx"]);
    assert_eq!(["zh", "yue", "xx"].map(name), ["chinese", "cantonese", "xx"]);
}
